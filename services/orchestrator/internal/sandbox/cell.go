package sandbox

import (
	"context"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
)

// StartCell starts a script, whose cell has the effect's id. Like the other requests here, it fills in the scope.
func (s Sandbox) StartCell(ctx context.Context, effect *Effect, request *executorv1.StartCellRequest) error {
	_, err := cause(ctx, s, effect, controlTimeout, func(ctx context.Context, on session, call *executorv1.Call) (*executorv1.StartCellResponse, error) {
		request.Scope, request.Call = on.scope, call
		return unary(ctx, on.StartCell, request)
	})
	return err
}

// CollectCell waits for a script's end, or for its yield.
func (s Sandbox) CollectCell(ctx context.Context, request *executorv1.CollectCellRequest) (*executorv1.CollectCellResponse, error) {
	collected, err := send(ctx, s, request.GetYield().AsDuration()+controlTimeout, func(ctx context.Context, on session) (*executorv1.CollectCellResponse, error) {
		request.Scope = on.scope
		return on.CollectCell(ctx, request)
	})
	if err == nil {
		s.link.noteAnswered(request.GetCollectorId())
	}
	return collected, err
}

// AwaitCellCalls returns a script's unanswered calls with numbers above some. After a while it returns none.
func (s Sandbox) AwaitCellCalls(ctx context.Context, cellID string, after int32) (*executorv1.AwaitCellCallsResponse, error) {
	return send(ctx, s, controlTimeout, func(ctx context.Context, on session) (*executorv1.AwaitCellCallsResponse, error) {
		return on.AwaitCellCalls(ctx, &executorv1.AwaitCellCallsRequest{Scope: on.scope, CellId: cellID, After: after})
	})
}

// AnswerCellCall gives a script the result of a call.
func (s Sandbox) AnswerCellCall(ctx context.Context, request *executorv1.AnswerCellCallRequest) error {
	_, err := send(ctx, s, controlTimeout, func(ctx context.Context, on session) (*executorv1.AnswerCellCallResponse, error) {
		request.Scope = on.scope
		return on.AnswerCellCall(ctx, request)
	})
	return err
}
