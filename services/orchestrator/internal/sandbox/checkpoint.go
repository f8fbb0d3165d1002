package sandbox

import (
	"context"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/placement"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// beginCheckpoint names a new checkpoint to `ask`, and returns it for the log. It does so after a failure
// too, so that the log never passes older files off as these. A bound folder has no checkpoints, and gets nil.
func (s Sandbox) beginCheckpoint(ctx context.Context, ask func(ctx context.Context, on session, checkpointID string) error) (*thread.Checkpoint, error) {
	s.admitted = true // A turn that is being put down needs no slot.
	environment := s.Workspace().Environment()
	checkpoint := &thread.Checkpoint{
		ID: thread.NewID(), Workspace: custody.WorkspaceID(environment.Workspace), Family: custody.FamilyID(environment.Workspace),
		Generation: environment.Workspace.GetGeneration(), EnvironmentID: environment.Proto.GetId(), Position: int32(s.link.position),
	}
	_, err := send(ctx, s, fileTimeout, func(ctx context.Context, on session) (any, error) {
		if !environment.Managed() {
			return nil, ask(ctx, on, "")
		}
		if checkpoint.Generation != on.address.Generation { // Whatever the last executor took under the old name is of other files.
			checkpoint.ID, checkpoint.Generation = thread.NewID(), on.address.Generation
		}
		return nil, ask(ctx, on, checkpoint.ID.String())
	})
	if !environment.Managed() {
		return nil, err
	}
	return checkpoint, err
}

// TakeCheckpoint begins a checkpoint of a managed workspace.
func (s Sandbox) TakeCheckpoint(ctx context.Context) (*thread.Checkpoint, error) {
	return s.beginCheckpoint(ctx, func(ctx context.Context, on session, id string) error {
		_, err := on.TakeCheckpoint(ctx, &executorv1.TakeCheckpointRequest{Scope: on.scope, CheckpointId: id})
		return err
	})
}

// Park begins a checkpoint, and gives up the turn's slot until its next request.
func (s Sandbox) Park(ctx context.Context) (*thread.Checkpoint, error) {
	defer s.link.setAttachment(attachment{})
	return s.beginCheckpoint(ctx, func(ctx context.Context, on session, id string) error {
		_, err := on.Park(ctx, &executorv1.ParkRequest{Scope: on.scope, CheckpointId: id})
		return err
	})
}

// FinishTurn returns what the turn has changed, begins a checkpoint, and gives up the turn's slot.
func (s Sandbox) FinishTurn(ctx context.Context) (changed *executorv1.FinishTurnResponse, _ *thread.Checkpoint, _ error) {
	checkpoint, err := s.beginCheckpoint(ctx, func(ctx context.Context, on session, id string) (err error) {
		changed, err = on.FinishTurn(ctx, &executorv1.FinishTurnRequest{Scope: on.scope, CheckpointId: id})
		return err
	})
	return changed, checkpoint, err
}

// Release gives up the slot of a turn that has changed nothing, if it has one. A slot that stays runs out by itself.
func (s Sandbox) Release(ctx context.Context) {
	site, present := s.Workspace().Site()
	if !present || s.link.refused.Load() {
		return
	}
	client := s.link.thread.client
	_ = client.Pool.At(ctx, client.briefly(), site.ID, func(ctx context.Context, on placement.Executor) error {
		_, err := on.RPC.FinishTurn(ctx, &executorv1.FinishTurnRequest{Scope: s.scope(site)})
		return err
	})
}
