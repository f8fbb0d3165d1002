package threads

import (
	"cmp"
	"context"
	"slices"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/api/once"
	"github.com/spindle/spindle/services/orchestrator/internal/audit"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/session"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const turnsPerLook = 8

var errOfSubAgent = fault.New(fault.KindConflict, "a sub-agent works in its root's environments, and so cannot be forked or reverted by itself")

func (s *server) ForkThread(ctx context.Context, request *spindlev1.ForkThreadRequest) (*spindlev1.Thread, error) {
	key := caller.Thread(ctx, request.GetThreadId())
	return once.Do(ctx, s.Receipts, request, func(receipt *thread.Receipt) (*spindlev1.Thread, error) {
		parent, err := s.Store.Thread(ctx, key)
		if err != nil {
			return nil, err
		} else if parent.GetSubAgent() != nil {
			return nil, errOfSubAgent
		}
		if err := caller.CheckStorage(ctx, s.Admission, request); err != nil {
			return nil, err
		}
		fork := &spindlev1.Thread{
			Name: parent.GetName(), Labels: parent.GetLabels(), Preview: parent.GetPreview(), Ephemeral: request.GetEphemeral(), Agent: parent.GetAgent(),
			Settings: settings.Amend(parent.GetSettings(), request.GetSettings()), Fork: &spindlev1.Fork{ParentThreadId: parent.GetId()},
		}
		if request.Name != nil {
			fork.Name = request.GetName()
		}
		if fork.LastTurnId, fork.Fork.Seq, err = s.forkPoint(ctx, key, request.GetLastTurnId()); err != nil {
			return nil, err
		}
		layers := settings.RequestFor(key.Tenant, s.Store.Blobs(key), fork)
		if err := cmp.Or(caller.CheckHostPaths(ctx, fork.GetSettings()), s.checkSettings(ctx, layers, request.GetSettings())); err != nil {
			return nil, err
		}
		return s.fork(ctx, key, fork, receipt)
	})
}

// forkPoint returns the last turn that a fork keeps, if any, and the last event.
func (s *server) forkPoint(ctx context.Context, key thread.Key, turnID string) (_ string, seq int64, err error) {
	if turnID == "" {
		return s.endOfLastTurn(ctx, key, 0)
	}
	return s.endOfTurn(ctx, key, turnID)
}

func (s *server) endOfTurn(ctx context.Context, key thread.Key, turnID string) (_ string, seq int64, err error) {
	turn, err := s.Store.Turn(ctx, key, uuid.MustParse(turnID))
	if err == nil && !ranToItsEnd(turn.Turn) {
		err = fault.Invalid("last_turn_id", "that turn has not run to its end")
	}
	return turn.GetId(), turn.LastSeq, err
}

// endOfLastTurn finds the last turn that ran to its end, of those asked for before an event, or of all.
// Without one, all that is kept is the thread's creation.
func (s *server) endOfLastTurn(ctx context.Context, key thread.Key, before int64) (turnID string, seq int64, _ error) {
	for page := (store.Page{Cursor: before, Size: turnsPerLook, NewestFirst: true}); ; {
		turns, next, err := s.Store.Turns(ctx, key, page)
		if i := slices.IndexFunc(turns, ranToItsEnd); i >= 0 {
			return s.endOfTurn(ctx, key, turns[i].GetId())
		}
		if err != nil || next == 0 {
			return "", 1, err
		}
		page.Cursor = next
	}
}

// ranToItsEnd is false for a turn that was withdrawn from the queue, which ended in the middle of another.
func ranToItsEnd(turn *spindlev1.Turn) bool {
	return turn.GetStartTime() != nil && turn.GetEndTime() != nil
}

func (s *server) fork(ctx context.Context, parent thread.Key, fork *spindlev1.Thread, receipt *thread.Receipt) (*spindlev1.Thread, error) {
	originals, err := s.Store.ThreadEnvironments(ctx, parent)
	if err != nil {
		return nil, err
	}
	var created *spindlev1.Thread
	err = s.drafting(ctx, len(originals), func(draft session.Draft) error {
		draft.Parent, draft.ForkSeq = parent, fork.GetFork().GetSeq()
		for i, original := range originals {
			if err := caller.CheckEnvironment(ctx, original.Proto.GetSpec()); err != nil {
				return err
			}
			environment, err := s.Workspaces.Fork(ctx, draft.Reservation, parent, draft.ForkSeq, i, original)
			if err != nil {
				return err
			}
			draft.Environments = append(draft.Environments, environment)
		}
		preview := s.Sessions.Preview(draft)
		if err := checkPermissions(ctx, preview, fork.GetSettings()); err != nil {
			return err
		}
		return s.Sessions.Create(ctx, draft, func(log *thread.Log) error {
			fork.Environments = preview.Environments
			log.Create(fork)
			created = log.Summary()
			log.Remember(receipt.Answered(created))
			log.Witness(audit.From(ctx).Witness(created))
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	return created, nil
}
