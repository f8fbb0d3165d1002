package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/enum"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func signalCommand() *cobra.Command {
	command := serverCommand(serverAction{
		"signal THREAD NAME [TEXT]", "Wake an agent that waits for a signal", cobra.RangeArgs(2, 3),
		func(ctx context.Context, api *client.Client, args []string) error {
			sent, err := api.Threads.SendSignal(ctx, &spindlev1.SendSignalRequest{ThreadId: args[0], Name: args[1], Text: strings.Join(args[2:], "")})
			if err != nil {
				return err
			} else if sent.GetWoke() {
				return say(ctx, sent, "The agent was waiting, and goes on.")
			}
			return say(ctx, sent, "The thread keeps the signal until its agent waits for it.")
		},
	})
	command.Example = `  spindle signal "$THREAD" ci "The build failed: see job 812."`
	return command
}

func subAgentsCommand() *cobra.Command {
	return serverCommand(serverAction{
		"subagents THREAD", "List the agents below a thread", cobra.ExactArgs(1),
		func(ctx context.Context, api *client.Client, args []string) error {
			listed, err := api.Threads.ListSubAgents(ctx, &spindlev1.ListSubAgentsRequest{ThreadId: args[0]})
			if err != nil {
				return err
			}
			table := newListing("PATH", "ROLE", "STATUS", "THREAD")
			for _, agent := range listed.GetAgents() {
				table.row(agent.GetSubAgent().GetPath(), agent.GetSubAgent().GetRole(), enum.Name(agent.GetStatus()), agent.GetThreadId())
			}
			return table.show(ctx, listed)
		},
	})
}

func goalCommand() *cobra.Command {
	var tokens int64
	group := &cobra.Command{
		Use: "goal", Short: "Keep a thread at work until an objective is reached",
		Long: "While a thread's goal is active, the end of each turn starts the next.",
	}
	change := func(name string, status spindlev1.GoalStatus) func(context.Context, *client.Client, []string) error {
		return func(ctx context.Context, api *client.Client, args []string) error {
			request := &spindlev1.SetGoalRequest{ThreadId: args[0], Objective: strings.Join(args[1:], ""), Status: status}
			if actionNamed(group, name).Flags().Changed("tokens") {
				request.TokenBudget = &tokens
			}
			goal, err := api.Threads.SetGoal(ctx, request)
			return printGoal(ctx, goal, err)
		}
	}
	serverGroup(group,
		serverAction{"set THREAD OBJECTIVE", "Give a thread a goal, and start on it", cobra.ExactArgs(2), change("set", spindlev1.GoalStatus_GOAL_STATUS_ACTIVE)},
		serverAction{"get THREAD", "Show how a thread's goal stands", cobra.ExactArgs(1), func(ctx context.Context, api *client.Client, args []string) error {
			thread, err := api.Threads.GetThread(ctx, &spindlev1.GetThreadRequest{ThreadId: args[0]})
			return printGoal(ctx, thread.GetGoal(), err)
		}},
		serverAction{"pause THREAD", "Start no further turn toward a thread's goal", cobra.ExactArgs(1), change("pause", spindlev1.GoalStatus_GOAL_STATUS_PAUSED)},
		serverAction{"resume THREAD", "Go on with a thread's goal", cobra.ExactArgs(1), change("resume", spindlev1.GoalStatus_GOAL_STATUS_ACTIVE)},
		serverAction{"clear THREAD", "Remove a thread's goal", cobra.ExactArgs(1), func(ctx context.Context, api *client.Client, args []string) error {
			_, err := api.Threads.ClearGoal(ctx, &spindlev1.ClearGoalRequest{ThreadId: args[0]})
			return printGoal(ctx, nil, err)
		}},
	)
	for _, name := range []string{"set", "resume"} {
		actionNamed(group, name).Flags().Int64Var(&tokens, "tokens", 0, "stop once the goal has used `N` tokens in all (0 is no limit)")
	}
	return group
}

func printGoal(ctx context.Context, goal *spindlev1.Goal, err error) error {
	if err != nil {
		return err
	}
	return say(ctx, goal, "%s", terminal.GoalText(goal))
}
