package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func waterfallCommand() *cobra.Command {
	var asJSON bool
	command := serverCommand(serverAction{
		"waterfall THREAD [TURN]", "Show where the time of a thread's last turn went, or of another's", cobra.RangeArgs(1, 2),
		func(ctx context.Context, api *client.Client, args []string) error {
			timeline, err := timelineOf(ctx, api, args)
			if err != nil {
				return err
			} else if asJSON {
				return terminal.JSONLines{Out: os.Stdout}.Write(timeline)
			}
			return terminal.Waterfall(os.Stdout, terminal.LookOf(os.Stdout), timeline)
		},
	})
	command.Flags().BoolVar(&asJSON, "json", false, "print the timeline as JSON")
	return command
}

func timelineOf(ctx context.Context, api *client.Client, args []string) (*spindlev1.Timeline, error) {
	if len(args) == 1 {
		thread, err := api.Threads.GetThread(ctx, &spindlev1.GetThreadRequest{ThreadId: args[0]})
		if err != nil {
			return nil, err
		} else if thread.GetLastTurnId() == "" {
			return nil, exitUsage.errorf("the thread has had no turn yet")
		}
		args = append(args, thread.GetLastTurnId())
	}
	return api.Threads.GetTimeline(ctx, &spindlev1.GetTimelineRequest{ThreadId: args[0], TurnId: args[1]})
}
