package threads

import (
	"context"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/api/once"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/features/goal"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

func (s *server) SetGoal(ctx context.Context, request *spindlev1.SetGoalRequest) (*spindlev1.Goal, error) {
	key := caller.Thread(ctx, request.GetThreadId())
	return once.Do(ctx, s.Receipts, request, func(receipt *thread.Receipt) (*spindlev1.Goal, error) {
		stored, err := s.Store.Thread(ctx, key)
		if err != nil {
			return nil, err
		}
		layered, err := s.Settings.Layered(ctx, settings.RequestFor(key.Tenant, s.Store.Blobs(key), stored))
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
		return once.Commit(ctx, s.Sessions.Update, key, receipt, func(log *thread.Log) (*spindlev1.Goal, error) { return goal.Set(log, request) })
	})
}

func (s *server) ClearGoal(ctx context.Context, request *spindlev1.ClearGoalRequest) (*spindlev1.ClearGoalResponse, error) {
	return once.Do(ctx, s.Receipts, request, func(receipt *thread.Receipt) (*spindlev1.ClearGoalResponse, error) {
		return once.Commit(ctx, s.Sessions.Amend, caller.Thread(ctx, request.GetThreadId()), receipt, func(log *thread.Log) (*spindlev1.ClearGoalResponse, error) {
			had := log.Goal() != nil
			if had {
				log.SetGoal(nil)
			}
			return &spindlev1.ClearGoalResponse{Cleared: had}, nil
		})
	})
}
