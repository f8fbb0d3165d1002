package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// CheckpointPatience is how long the node that takes a pending checkpoint up has it to itself.
const CheckpointPatience = 5 * time.Second

func decodeCheckpoint(row db.OrchestratorCheckpoint) (custody.Checkpoint, error) {
	return custody.Checkpoint{
		Thread: thread.Key{Tenant: row.TenantID, ID: row.ThreadID}, State: custody.CheckpointState(row.State),
		Checkpoint: thread.Checkpoint{
			ID: row.ID, Workspace: row.WorkspaceID, Family: row.FamilyID, Generation: row.Generation,
			EnvironmentID: row.EnvironmentID, Position: row.Position, Seq: row.Seq, TurnSeq: row.TurnSeq,
		},
	}, nil
}

func hasWorkspaceRows(batch thread.Batch) bool {
	return len(batch.Begun) > 0 || len(batch.Logged) > 0 || batch.Revert != nil
}

// appendAlone commits a batch that changes rows which other threads' commits lock too. In groups, those could deadlock.
func (s *Store) appendAlone(ctx context.Context, key thread.Key, encoded *encodedBatch, batch thread.Batch) error {
	var sent []thread.Letter
	events := encoded.log
	err := s.inTransaction(ctx, func(queries *db.Queries) (err error) {
		if err := encoded.write(ctx, queries); err != nil {
			return err
		}
		for _, c := range batch.Begun {
			err := queries.InsertCheckpoint(ctx, db.InsertCheckpointParams{
				TenantID: events.TenantID, ThreadID: events.ThreadID, ID: c.ID, FamilyID: c.Family, WorkspaceID: c.Workspace, Generation: c.Generation,
				EnvironmentID: c.EnvironmentID, Position: c.Position, Seq: c.Seq, TurnSeq: c.TurnSeq, DelaySeconds: CheckpointPatience.Seconds(),
			})
			if err != nil {
				return err
			}
		}
		for _, c := range batch.Logged {
			if err := queries.CloseCheckpoint(ctx, db.CloseCheckpointParams{TenantID: events.TenantID, ID: c.ID, StoredBytes: c.StoredBytes}); err != nil {
				return err
			}
		}
		if sent, err = correspond(ctx, queries, key, batch); err != nil {
			return err
		}
		return insertRevert(ctx, queries, events, batch.Revert)
	})
	if err == nil {
		s.announce(sent, batch)
	}
	return err
}

func insertRevert(ctx context.Context, queries *db.Queries, events db.AppendToLogParams, revert *thread.Revert) error {
	if revert == nil {
		return nil
	}
	for workspace, files := range revert.Files {
		if err := rewind(ctx, queries, events.TenantID, workspace, files); err != nil {
			return err
		}
	}
	return queries.InsertRevert(ctx, db.InsertRevertParams{TenantID: events.TenantID, ThreadID: events.ThreadID, Seq: events.LastSeq, ThroughSeq: revert.ThroughSeq})
}

// DueCheckpoints hands this node some of the checkpoints that no log names yet, and that nobody is seeing to.
func (s *Store) DueCheckpoints(ctx context.Context, limit int32) ([]custody.Checkpoint, error) {
	rows, err := s.queries.TakeDueCheckpoints(ctx, db.TakeDueCheckpointsParams{
		Node: s.node, LeaseSeconds: s.lease.Seconds(), DelaySeconds: CheckpointPatience.Seconds(), MaxRows: limit,
	})
	if err != nil {
		return nil, wrap("list pending checkpoints", err)
	}
	return decodeAll(rows, decodeCheckpoint)
}

// SettleCheckpoint records whether a pending checkpoint is whole, and returns its state.
// One that arrives after its generation has been given up for lost is refused.
func (s *Store) SettleCheckpoint(ctx context.Context, checkpoint custody.Checkpoint, whole bool) (state custody.CheckpointState, err error) {
	tenant := checkpoint.Thread.Tenant
	err = s.inTransaction(ctx, func(queries *db.Queries) error {
		workspace, err := lockWorkspace(ctx, queries, tenant, checkpoint.Workspace)
		if err != nil && !errors.Is(err, pgx.ErrNoRows) {
			return err
		}
		if state = custody.CheckpointLost; whole && !slices.Contains(workspace.GetLostGenerations(), checkpoint.Generation) {
			state = custody.CheckpointStored
		}
		if settled, err := settle(ctx, queries, tenant, state, checkpoint.ID); err != nil || settled > 0 {
			return err
		}
		earlier, err := queries.GetCheckpointState(ctx, db.GetCheckpointStateParams{TenantID: tenant, ID: checkpoint.ID})
		state = custody.CheckpointState(earlier)
		return err
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return custody.CheckpointLost, nil // Its thread has been deleted.
	}
	return state, wrap("settle checkpoint", err)
}

func settle(ctx context.Context, queries *db.Queries, tenant uuid.UUID, state custody.CheckpointState, ids ...uuid.UUID) (int, error) {
	if len(ids) == 0 {
		return 0, nil
	}
	settled, err := queries.SettleCheckpoints(ctx, db.SettleCheckpointsParams{TenantID: tenant, State: string(state), Ids: ids})
	return int(settled), err
}

// CloseCheckpoint ends the asking after a checkpoint whose thread is gone.
func (s *Store) CloseCheckpoint(ctx context.Context, checkpoint custody.Checkpoint) error {
	return wrap("close checkpoint", s.queries.CloseCheckpoint(ctx, db.CloseCheckpointParams{TenantID: checkpoint.Thread.Tenant, ID: checkpoint.ID}))
}

// RecoverableCheckpoints returns those that a workspace could go on from if it lost its executor now. It goes on through an outage.
func (s *Store) RecoverableCheckpoints(ctx context.Context, tenant uuid.UUID, workspace *storedv1.Workspace) ([]custody.Checkpoint, error) {
	var rows []db.OrchestratorCheckpoint
	err := s.persist(ctx, "list checkpoints", func(ctx context.Context) (err error) {
		rows, err = listRecoverable(ctx, s.queries, tenant, workspace)
		return err
	})
	if err != nil {
		return nil, err
	}
	return decodeAll(rows, decodeCheckpoint)
}

func listRecoverable(ctx context.Context, queries *db.Queries, tenant uuid.UUID, workspace *storedv1.Workspace) ([]db.OrchestratorCheckpoint, error) {
	return queries.ListRecoverableCheckpoints(ctx, db.ListRecoverableCheckpointsParams{
		TenantID: tenant, FamilyID: custody.FamilyID(workspace), WorkspaceID: custody.WorkspaceID(workspace), Generation: workspace.GetGeneration(),
	})
}

// LastStoredCheckpoint returns a thread's newest of one generation of a workspace, or a zero one. It goes on through an outage.
func (s *Store) LastStoredCheckpoint(ctx context.Context, key thread.Key, workspace *storedv1.Workspace, generation int64) (custody.Checkpoint, error) {
	var row db.OrchestratorCheckpoint
	err := s.persist(ctx, "read checkpoint", func(ctx context.Context) (err error) {
		row, err = s.queries.GetLastStoredCheckpoint(ctx, db.GetLastStoredCheckpointParams{
			TenantID: key.Tenant, ThreadID: key.ID, FamilyID: custody.FamilyID(workspace), WorkspaceID: custody.WorkspaceID(workspace), Generation: generation,
		})
		return err
	})
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return custody.Checkpoint{}, err
	}
	return decodeCheckpoint(row)
}

// CheckpointAt returns the one that has a thread's nth environment as it stood after an event, if the thread had changed it by then.
func (s *Store) CheckpointAt(ctx context.Context, key thread.Key, position int, seq int64) (_ custody.Checkpoint, found bool, _ error) {
	history, err := s.history(ctx, key, seq)
	if err != nil {
		return custody.Checkpoint{}, false, err
	}
	row, found, err := newestIn(history, func(in segment) (db.OrchestratorCheckpoint, error) {
		return s.queries.GetCheckpointBefore(ctx, db.GetCheckpointBeforeParams{
			TenantID: key.Tenant, ThreadID: in.thread, Position: int32(position), AfterSeq: in.after, ThroughSeq: in.through,
		})
	})
	checkpoint, _ := decodeCheckpoint(row)
	return checkpoint, found, wrap("read checkpoint", err)
}
