package session

import (
	"context"
	"encoding/json"

	"github.com/spindle/spindle/frontends/codex/internal/translate"
	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func (x *exchange) getGoal(ctx context.Context, params *wire.ThreadRef) (any, error) {
	thread, err := x.getThread(ctx, params.ThreadID)
	return translate.Goal(thread.GetId(), thread.GetGoal()), err
}

type setGoalParams struct {
	wire.ThreadRef
	Objective string `json:"objective"`
	Status    string `json:"status"`
	// TokenBudget stays as it is if it is left out, and goes if it is null.
	TokenBudget json.RawMessage `json:"tokenBudget"`
}

// setGoal follows the thread, since a turn may start.
func (x *exchange) setGoal(ctx context.Context, params *setGoalParams) (_ any, err error) {
	request := &spindlev1.SetGoalRequest{ThreadId: params.ThreadID, Objective: params.Objective}
	if request.Status, err = translate.GoalStatus(params.Status); err != nil {
		return nil, err
	}
	if params.TokenBudget != nil {
		if request.TokenBudget = new(int64); json.Unmarshal(params.TokenBudget, request.TokenBudget) != nil {
			return nil, refusal("tokenBudget must be a whole number, or null")
		}
	}
	sub, err := x.attach(ctx, params.ThreadID)
	if err != nil {
		return nil, err
	}
	goal, err := x.api.Threads.SetGoal(ctx, request)
	return translate.Goal(sub.threadID, goal), err
}

func (x *exchange) clearGoal(ctx context.Context, params *wire.ThreadRef) (any, error) {
	followed := x.hold(params.ThreadID) != nil
	answer, err := x.api.Threads.ClearGoal(ctx, &spindlev1.ClearGoalRequest{ThreadId: params.ThreadID})
	if answer.GetCleared() && !followed {
		x.after.Notify("thread/goal/cleared", params)
	}
	return map[string]bool{"cleared": answer.GetCleared()}, err
}
