package task

import (
	"context"
	"errors"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// setGoal returns the turn that takes the goal up, given an event from before that turn.
func (t *Task) setGoal(ctx context.Context, api *client.Client, after int64) (turnID string, _ error) {
	t.Goal.ThreadId = t.ThreadID
	goal, err := api.Threads.SetGoal(ctx, t.Goal)
	if err != nil {
		return "", err
	} else if goal.GetStatus() != spindlev1.GoalStatus_GOAL_STATUS_ACTIVE {
		return "", errors.New(terminal.GoalText(goal))
	}
	return nextTurn(ctx, api, t.ThreadID, after)
}

// pursue shows a turn and, while its thread has a goal, those that follow it. It returns the last, and the goal.
func pursue(ctx context.Context, watch *terminal.Watch) (*spindlev1.Turn, *spindlev1.Goal, error) {
	for {
		turn, err := watch.Run(ctx)
		if err != nil {
			return nil, nil, err
		}
		thread, err := watch.Client.Threads.GetThread(ctx, &spindlev1.GetThreadRequest{ThreadId: watch.ThreadID})
		if err != nil || thread.GetGoal() == nil || thread.GetLastTurnId() == turn.GetId() {
			return turn, thread.GetGoal(), nil //nolint:nilerr // The turn has ended, whatever has become of its thread since.
		}
		if watch.TurnID, err = nextTurn(ctx, watch.Client, watch.ThreadID, watch.After); err != nil {
			return nil, nil, err
		}
	}
}

// nextTurn returns the first that starts after an event.
func nextTurn(ctx context.Context, api *client.Client, threadID string, after int64) (turnID string, _ error) {
	for event, err := range api.Follow(ctx, threadID, after) {
		if err != nil || event.GetTurnStarted() != nil {
			return event.GetTurnId(), err
		}
	}
	return "", errors.New("the thread's events have ended")
}

// goalOutcome fails a task that was to reach a goal, and has not.
func (t *Task) goalOutcome(goal *spindlev1.Goal) error {
	if t.Goal != nil && goal.GetStatus() != spindlev1.GoalStatus_GOAL_STATUS_COMPLETE {
		return exit.Failed.Errorf("%s", terminal.GoalText(goal))
	}
	return nil
}
