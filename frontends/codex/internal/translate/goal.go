package translate

import (
	"fmt"
	"slices"

	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// goalStatuses is in the order of the API's numbers.
var goalStatuses = []string{"", "active", "paused", "blocked", "usageLimited", "budgetLimited", "complete"}

// GoalStatus reads a status, which may be left out.
func GoalStatus(name string) (spindlev1.GoalStatus, error) {
	if i := slices.Index(goalStatuses, name); i >= 0 {
		return spindlev1.GoalStatus(i), nil
	}
	return 0, fmt.Errorf("status cannot be %.100q: use one of %q", name, goalStatuses[1:])
}

// Goal describes a thread's goal, which may be nil.
func Goal(threadID string, goal *spindlev1.Goal) wire.GoalBody {
	if goal == nil {
		return wire.GoalBody{}
	}
	return wire.GoalBody{Goal: &wire.Goal{
		ThreadID: threadID, Objective: goal.GetObjective(), Status: goalStatuses[min(int(goal.GetStatus()), len(goalStatuses)-1)],
		TokenBudget: goal.GetTokenBudget(), TokensUsed: goal.GetTokensUsed(), TimeUsedSeconds: goal.GetTimeUsedMs() / 1000,
		CreatedAt: goal.GetCreateTime().GetSeconds(), UpdatedAt: goal.GetUpdateTime().GetSeconds(),
	}}
}

func (n *Narrator) goalUpdated(out Listener, turnID string, goal *spindlev1.Goal) {
	if threadID := n.thread.GetId(); goal == nil {
		out.Notify("thread/goal/cleared", wire.ThreadRef{ThreadID: threadID})
	} else {
		out.Notify("thread/goal/updated", wire.GoalUpdated{GoalBody: Goal(threadID, goal), ThreadID: threadID, TurnID: turnID})
	}
}
