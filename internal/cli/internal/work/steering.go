package work

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/enum"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func signalCommand() *cobra.Command {
	command := remote.Command(
		"signal THREAD NAME [TEXT]", "Wake an agent that waits for a signal", cobra.RangeArgs(2, 3),
		func(ctx context.Context, api *client.Client, args []string) error {
			sent, err := api.Threads.SendSignal(ctx, &spindlev1.SendSignalRequest{ThreadId: args[0], Name: args[1], Text: strings.Join(args[2:], "")})
			if err != nil {
				return err
			} else if sent.GetWoke() {
				return output.Say(ctx, sent, "The agent was waiting, and goes on.")
			}
			return output.Say(ctx, sent, "The thread keeps the signal until its agent waits for it.")
		},
	)
	command.Example = `  spindle signal "$THREAD" ci "The build failed: see job 812."`
	return command
}

func subAgentsCommand() *cobra.Command {
	return remote.Command(
		"subagents THREAD", "List the agents below a thread", cobra.ExactArgs(1),
		func(ctx context.Context, api *client.Client, args []string) error {
			listed, err := api.Threads.ListSubAgents(ctx, &spindlev1.ListSubAgentsRequest{ThreadId: args[0]})
			if err != nil {
				return err
			}
			table := output.NewTable("PATH", "ROLE", "STATUS", "THREAD")
			for _, agent := range listed.GetAgents() {
				table.Row(agent.GetSubAgent().GetPath(), agent.GetSubAgent().GetRole(), enum.Name(agent.GetStatus()), agent.GetThreadId())
			}
			return table.Show(ctx, listed)
		},
	)
}
