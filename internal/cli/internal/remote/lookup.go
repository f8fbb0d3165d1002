package remote

import (
	"context"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Thread returns the one that has an id.
func Thread(ctx context.Context, api *client.Client, threadID string) (*spindlev1.Thread, error) {
	return api.Threads.GetThread(ctx, &spindlev1.GetThreadRequest{ThreadId: threadID})
}

// Turn returns the one that the second argument names, or else the last turn of the thread that the first names.
func Turn(ctx context.Context, api *client.Client, args []string) (*spindlev1.Turn, error) {
	turnID := cmdline.Arg(args, 1)
	if turnID == "" {
		thread, err := Thread(ctx, api, args[0])
		if err != nil {
			return nil, err
		} else if turnID = thread.GetLastTurnId(); turnID == "" {
			return nil, exit.Usage.Errorf("the thread has had no turn yet")
		}
	}
	return api.Threads.GetTurn(ctx, &spindlev1.GetTurnRequest{ThreadId: args[0], TurnId: turnID})
}
