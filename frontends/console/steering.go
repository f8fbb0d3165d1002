package console

import (
	"context"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func submitInput(ctx context.Context, v *visit) error {
	ifBusy, err := enumField[spindlev1.IfBusy](v, "if_busy")
	if err == nil {
		_, err = v.api.Threads.SubmitInput(ctx, &spindlev1.SubmitInputRequest{ThreadId: v.threadID(), Input: &spindlev1.Input{Text: v.Form.Get("text")}, IfBusy: ifBusy})
	}
	return v.done("", err)
}

// interruptTurn stops only the turn that the page showed.
func interruptTurn(ctx context.Context, v *visit) error {
	_, err := v.api.Threads.InterruptTurn(ctx, &spindlev1.InterruptTurnRequest{ThreadId: v.threadID(), TurnId: v.field("turn")})
	return v.done("", err)
}

func forkThread(ctx context.Context, v *visit) error {
	fork, err := v.api.Threads.ForkThread(ctx, &spindlev1.ForkThreadRequest{ThreadId: v.threadID(), LastTurnId: v.field("turn")})
	return v.done(threadPath(fork.GetId()), err)
}

func rewindThread(ctx context.Context, v *visit) error {
	_, err := v.api.Threads.RevertThread(ctx, &spindlev1.RevertThreadRequest{
		ThreadId: v.threadID(), Point: &spindlev1.RevertThreadRequest_BeforeTurnId{BeforeTurnId: v.field("turn")},
	})
	return v.done("", err)
}

func archiveThread(ctx context.Context, v *visit) error {
	_, err := v.api.Threads.UpdateThread(ctx, &spindlev1.UpdateThreadRequest{ThreadId: v.threadID(), Archived: new(v.field("archived") == "true")})
	return v.done("", err)
}
