package work

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/cli/internal/task"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// goalFlags make a task its thread's goal.
type goalFlags struct {
	wanted bool
	tokens int64
}

func (f *goalFlags) register(command *cobra.Command) {
	command.Flags().BoolVar(&f.wanted, "goal", false, "go on, turn after turn, until the model says that the task is done")
	command.Flags().Int64Var(&f.tokens, "goal-tokens", 0, "with --goal, wind down after `N` tokens")
	for _, other := range []string{"image", "file", "output-schema"} {
		command.MarkFlagsMutuallyExclusive("goal", other)
	}
}

// apply takes the task's input for the goal, if it is to be one.
func (f *goalFlags) apply(job *task.Task) error {
	if !f.wanted && f.tokens != 0 {
		return exit.Usage.Errorf("--goal-tokens needs --goal")
	} else if f.wanted {
		job.Goal = &spindlev1.SetGoalRequest{Objective: job.Input.GetText(), TokenBudget: &f.tokens, Status: spindlev1.GoalStatus_GOAL_STATUS_ACTIVE}
		job.Input = nil
	}
	return nil
}

func goalCommand() *cobra.Command {
	var tokens int64
	group := &cobra.Command{
		Use: "goal", Short: "Keep a thread at work until an objective is reached",
		Long: "While a thread's goal is active, the end of each turn starts the next.",
	}
	change := func(name string, status spindlev1.GoalStatus) remote.Action {
		return func(ctx context.Context, api *client.Client, args []string) error {
			request := &spindlev1.SetGoalRequest{ThreadId: args[0], Objective: strings.Join(args[1:], ""), Status: status}
			if cmdline.Subcommand(group, name).Flags().Changed("tokens") {
				request.TokenBudget = &tokens
			}
			goal, err := api.Threads.SetGoal(ctx, request)
			return printGoal(ctx, goal, err)
		}
	}
	remote.Group(group,
		remote.Command("set THREAD OBJECTIVE", "Give a thread a goal, and start on it", cobra.ExactArgs(2), change("set", spindlev1.GoalStatus_GOAL_STATUS_ACTIVE)),
		remote.Command("get THREAD", "Show how a thread's goal stands", cobra.ExactArgs(1), func(ctx context.Context, api *client.Client, args []string) error {
			thread, err := api.Threads.GetThread(ctx, &spindlev1.GetThreadRequest{ThreadId: args[0]})
			return printGoal(ctx, thread.GetGoal(), err)
		}),
		remote.Command("pause THREAD", "Start no further turn toward a thread's goal", cobra.ExactArgs(1), change("pause", spindlev1.GoalStatus_GOAL_STATUS_PAUSED)),
		remote.Command("resume THREAD", "Go on with a thread's goal", cobra.ExactArgs(1), change("resume", spindlev1.GoalStatus_GOAL_STATUS_ACTIVE)),
		remote.Command("clear THREAD", "Remove a thread's goal", cobra.ExactArgs(1), func(ctx context.Context, api *client.Client, args []string) error {
			_, err := api.Threads.ClearGoal(ctx, &spindlev1.ClearGoalRequest{ThreadId: args[0]})
			return printGoal(ctx, nil, err)
		}),
	)
	for _, name := range []string{"set", "resume"} {
		cmdline.Subcommand(group, name).Flags().Int64Var(&tokens, "tokens", 0, "stop once the goal has used `N` tokens in all (0 is no limit)")
	}
	return group
}

func printGoal(ctx context.Context, goal *spindlev1.Goal, err error) error {
	if err != nil {
		return err
	}
	return output.Say(ctx, goal, "%s", terminal.GoalText(goal))
}
