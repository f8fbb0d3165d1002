package threads

import (
	"context"

	"github.com/google/uuid"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/api/once"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

func (s *server) RevertThread(ctx context.Context, request *spindlev1.RevertThreadRequest) (*spindlev1.Thread, error) {
	key := caller.Thread(ctx, request.GetThreadId())
	return once.Do(ctx, s.Receipts, request, func(receipt *thread.Receipt) (*spindlev1.Thread, error) {
		if err := caller.CheckStorage(ctx, s.Admission, request); err != nil {
			return nil, err
		}
		loaded, err := s.Sessions.Thread(ctx, key)
		if err != nil {
			return nil, err
		} else if loaded.SubAgent != nil {
			return nil, errOfSubAgent
		}
		revert, err := s.planRevert(ctx, key, request)
		if err != nil {
			return nil, err
		}
		reverted, err := once.Commit(ctx, s.Sessions.Update, key, receipt, func(log *thread.Log) (*spindlev1.Thread, error) {
			err := log.Revert(revert)
			return log.Summary(), err
		})
		if err == nil && len(revert.Files) > 0 {
			_ = loaded.Executor.StopProcesses(ctx) // Otherwise they end when the workspace is next used.
		}
		return reverted, err
	})
}

func (s *server) planRevert(ctx context.Context, key thread.Key, request *spindlev1.RevertThreadRequest) (revert thread.Revert, err error) {
	if revert.LastTurnID, revert.ThroughSeq, err = s.revertPoint(ctx, key, request); err != nil {
		return revert, err
	}
	environments, err := s.Store.ThreadEnvironments(ctx, key)
	revert.Files = map[uuid.UUID]*executorv1.Checkpoint{}
	for i, environment := range environments {
		if err == nil && environment.Managed() && environment.Own() {
			revert.Files[custody.WorkspaceID(environment.Workspace)], err = s.Workspaces.FilesAt(ctx, key, i, environment, revert.ThroughSeq)
		}
	}
	return revert, err
}

func (s *server) revertPoint(ctx context.Context, key thread.Key, request *spindlev1.RevertThreadRequest) (lastTurnID string, seq int64, _ error) {
	if request.GetLastTurnId() != "" {
		return s.endOfTurn(ctx, key, request.GetLastTurnId())
	}
	first, err := s.Store.Turn(ctx, key, uuid.MustParse(request.GetBeforeTurnId()))
	if err != nil {
		return "", 0, err
	}
	return s.endOfLastTurn(ctx, key, first.FirstSeq)
}
