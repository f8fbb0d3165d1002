package api

import (
	"context"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/features/goal"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

func (s *threadService) SetGoal(ctx context.Context, request *spindlev1.SetGoalRequest) (*spindlev1.Goal, error) {
	key := threadKey(ctx, request.GetThreadId())
	return once(ctx, s.receipts, request, func(ctx context.Context, receipt *thread.Receipt) (*spindlev1.Goal, error) {
		_, layered, err := s.withSettings(ctx, key)
		if err != nil {
			return nil, err
		} else if goal.SwitchedOff(layered) {
			return nil, fault.New(fault.KindConflict, "goals are switched off for this thread: features.goals is false")
		}
		if status := request.GetStatus(); status == 0 || status == spindlev1.GoalStatus_GOAL_STATUS_ACTIVE || request.GetObjective() != "" { // To stop one needs no room.
			done, err := s.makeRoom(ctx, key, request, &spindlev1.Input{})
			if err != nil {
				return nil, err
			}
			defer done()
		}
		return update(ctx, s.Sessions.Update, key, receipt, func(log *thread.Log) (*spindlev1.Goal, error) { return goal.Set(log, request) })
	})
}

func (s *threadService) ClearGoal(ctx context.Context, request *spindlev1.ClearGoalRequest) (*spindlev1.ClearGoalResponse, error) {
	return once(ctx, s.receipts, request, func(ctx context.Context, receipt *thread.Receipt) (*spindlev1.ClearGoalResponse, error) {
		return update(ctx, s.Sessions.Amend, threadKey(ctx, request.GetThreadId()), receipt, func(log *thread.Log) (*spindlev1.ClearGoalResponse, error) {
			had := log.Goal() != nil
			if had {
				log.SetGoal(nil)
			}
			return &spindlev1.ClearGoalResponse{Cleared: had}, nil
		})
	})
}
