package report

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func waterfallCommand() *cobra.Command {
	return remote.Command("waterfall THREAD [TURN]", "Show where the time of a thread's last turn went, or of another's", cobra.RangeArgs(1, 2), showWaterfall)
}

func showWaterfall(ctx context.Context, api *client.Client, args []string) error {
	turn, err := remote.Turn(ctx, api, args)
	if err != nil {
		return err
	}
	timeline, err := api.Threads.GetTimeline(ctx, &spindlev1.GetTimelineRequest{ThreadId: args[0], TurnId: turn.GetId()})
	if err != nil {
		return err
	}
	return output.Show(ctx, timeline, func() error { return terminal.Waterfall(os.Stdout, terminal.LookOf(os.Stdout), timeline) })
}
