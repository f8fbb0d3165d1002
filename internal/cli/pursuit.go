package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// goalFlags make a task its thread's goal.
type goalFlags struct {
	wanted bool
	tokens int64
}

func (f *goalFlags) register(command *cobra.Command) {
	command.Flags().BoolVar(&f.wanted, "goal", false, "go on, turn after turn, until the model says that the task is done")
	command.Flags().Int64Var(&f.tokens, "goal-tokens", 0, "with --goal, wind down after `N` tokens")
	for _, other := range []string{"image", "file", "output-schema"} {
		command.MarkFlagsMutuallyExclusive("goal", other)
	}
}

// apply takes the task's input for the goal, if it is to be one.
func (f *goalFlags) apply(job *task) error {
	if !f.wanted && f.tokens != 0 {
		return exitUsage.errorf("--goal-tokens needs --goal")
	} else if f.wanted {
		job.goal = &spindlev1.SetGoalRequest{Objective: job.input.GetText(), TokenBudget: &f.tokens, Status: spindlev1.GoalStatus_GOAL_STATUS_ACTIVE}
		job.input = nil
	}
	return nil
}

// setGoal returns the turn that takes the goal up, given an event from before that turn.
func (t *task) setGoal(ctx context.Context, api *client.Client, after int64) (turnID string, _ error) {
	t.goal.ThreadId = t.threadID
	goal, err := api.Threads.SetGoal(ctx, t.goal)
	if err != nil {
		return "", err
	} else if goal.GetStatus() != spindlev1.GoalStatus_GOAL_STATUS_ACTIVE {
		return "", errors.New(terminal.GoalText(goal))
	}
	return nextTurn(ctx, api, t.threadID, after)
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
func (t *task) goalOutcome(goal *spindlev1.Goal) error {
	if t.goal != nil && goal.GetStatus() != spindlev1.GoalStatus_GOAL_STATUS_COMPLETE {
		return exitFailed.errorf("%s", terminal.GoalText(goal))
	}
	return nil
}
