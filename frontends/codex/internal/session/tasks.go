package session

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/frontends/codex/internal/translate"
	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// submitTask queues a task behind any turn that is running.
func (x *exchange) submitTask(ctx context.Context, threadID string, task *spindlev1.Input) (string, error) {
	turnID, err := x.submit(ctx, &spindlev1.SubmitInputRequest{ThreadId: threadID, Input: task, IfBusy: spindlev1.IfBusy_IF_BUSY_QUEUE})
	return turnID, x.soften(threadID, err)
}

// soften is for the methods whose failure makes Codex's terminal client exit. That
// client is told of a failed turn instead, which has no id.
func (x *exchange) soften(threadID string, err error) error {
	if err == nil || !x.terminal {
		return err
	}
	failed := wire.Turn{Status: wire.StatusFailed, ItemsView: wire.ViewNotLoaded, Error: &wire.TurnError{Message: toFailure(err).Message}}
	x.after.Notify("turn/completed", wire.TurnChanged{ThreadID: threadID, Turn: failed})
	return nil
}

func (x *exchange) compact(ctx context.Context, params *wire.ThreadRef) (any, error) {
	_, err := x.submitTask(ctx, params.ThreadID, &spindlev1.Input{Task: &spindlev1.Input_Compact{Compact: &spindlev1.Compact{}}})
	return wire.Empty{}, err
}

type shellCommandParams struct {
	ThreadID  string     `json:"threadId"`
	Command   string     `json:"command"`
	TimeoutMS wire.Given `json:"timeoutMs"`
}

// shellCommand gives the user's own command all the access that a sandbox can have, in plan mode too.
// Where requirements forbid that, it has the thread's.
func (x *exchange) shellCommand(ctx context.Context, params *shellCommandParams) (any, error) {
	sub, err := x.attach(ctx, params.ThreadID)
	if err != nil {
		return wire.Empty{}, x.soften(params.ThreadID, err)
	}
	if params.TimeoutMS {
		x.warnOfIgnored(sub, translate.Change{Ignored: []string{"timeoutMs"}})
	}
	input := &spindlev1.Input{Task: &spindlev1.Input_Command{Command: params.Command}, Settings: &spindlev1.Settings{
		Mode: spindlev1.Mode_MODE_DEFAULT, Permissions: &spindlev1.Permissions{SandboxMode: spindlev1.SandboxMode_SANDBOX_MODE_DANGER_FULL_ACCESS},
	}}
	_, err = x.submit(ctx, &spindlev1.SubmitInputRequest{ThreadId: params.ThreadID, Input: input, IfBusy: spindlev1.IfBusy_IF_BUSY_QUEUE})
	if status.Code(err) != codes.InvalidArgument {
		return wire.Empty{}, x.soften(params.ThreadID, err)
	}
	input.Settings.Permissions = nil
	_, err = x.submitTask(ctx, params.ThreadID, input)
	return wire.Empty{}, err
}

type reviewParams struct {
	ThreadID string `json:"threadId"`
	Delivery string `json:"delivery"`
	Target   struct {
		Type         string `json:"type"`
		Branch       string `json:"branch"`
		SHA          string `json:"sha"`
		Instructions string `json:"instructions"`
	} `json:"target"`
}

func (x *exchange) review(ctx context.Context, params *reviewParams) (any, error) {
	if params.Delivery != "" && params.Delivery != "inline" {
		return nil, refusal("a review's delivery must be inline: fork the thread to keep it apart")
	}
	review := &spindlev1.Review{}
	switch target := params.Target; target.Type {
	case "uncommittedChanges":
	case "baseBranch":
		review.Target = &spindlev1.Review_BaseBranch{BaseBranch: target.Branch}
	case "commit":
		review.Target = &spindlev1.Review_Commit{Commit: target.SHA}
	case "custom":
		review.Target = &spindlev1.Review_Instructions{Instructions: target.Instructions}
	default:
		return nil, refusal("a review's target must be uncommittedChanges, baseBranch, commit or custom")
	}
	turnID, err := x.submitTask(ctx, params.ThreadID, &spindlev1.Input{Task: &spindlev1.Input_Review{Review: review}})
	return turnResult{Turn: translate.RunningTurn(turnID), ReviewThreadID: params.ThreadID}, err
}
