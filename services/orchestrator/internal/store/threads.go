package store

import (
	"cmp"
	"context"
	"errors"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// FirstEpoch is the epoch of a thread's creator.
const FirstEpoch = 1

// ErrKeyTaken reports that another thread of the tenant has the caller's key.
var ErrKeyTaken = errors.New("a thread has that key already")

// A NewThread is all that comes into being with a thread.
type NewThread struct {
	Key thread.Key
	// Parent, if not zero, has the events that the batch follows.
	Parent thread.Key
	// Batch starts with the thread's creation.
	Batch thread.Batch
	// Environments are those that it selects. The ones that name it as their thread are new.
	Environments []custody.Environment
	// Reservation covers what was made for it elsewhere. A sub-agent has none.
	Reservation custody.Leftovers
	// MostAtWork bounds the agents of a sub-agent's tree that have a turn, with it.
	MostAtWork int
}

// CreateThread stores a thread, owned by this node.
func (s *Store) CreateThread(ctx context.Context, spec NewThread) (Claim, error) {
	claim := Claim{Key: spec.Key, Epoch: FirstEpoch}
	first, err := encodeBatch(claim, spec.Batch)
	if err != nil {
		return Claim{}, wrap("encode events", err)
	}
	err = s.inTransaction(ctx, func(queries *db.Queries) error {
		for _, environment := range spec.Environments {
			if environment.Proto.GetThreadId() == spec.Key.ID.String() {
				if err := insertEnvironment(ctx, queries, spec.Key.Tenant, environment); err != nil {
					return err
				}
			}
		}
		if err := queries.InsertThread(ctx, s.threadRow(spec)); err != nil {
			return err
		}
		if spec.Parent != (thread.Key{}) {
			if err := inherit(ctx, queries, spec.Key, spec.Parent, spec.Batch.After); err != nil {
				return err
			}
		}
		if err := first.write(ctx, queries); err != nil {
			return err
		}
		if place := spec.Batch.Head.Summary.GetSubAgent(); place != nil {
			return joinTree(ctx, queries, spec.Key, place, spec.MostAtWork)
		}
		return queries.KeepLeftovers(ctx, spec.Reservation.ID)
	})
	switch {
	case violates(err, "threads_by_caller_key"):
		return Claim{}, ErrKeyTaken
	case violates(err, "environment_selected"):
		return Claim{}, fault.Invalid("environments", "one of them has just been deleted")
	}
	return claim, wrap("create thread", explainExpiry(err))
}

func (s *Store) threadRow(spec NewThread) db.InsertThreadParams {
	summary := spec.Batch.Head.Summary
	row := db.InsertThreadParams{
		TenantID: spec.Key.Tenant, ThreadID: spec.Key.ID, Internal: spec.Key.Internal, Ephemeral: summary.GetEphemeral(),
		Owner: s.node, Epoch: FirstEpoch, LastSeq: spec.Batch.After,
	}
	if summary.GetKey() != "" {
		row.CallerKey = []byte(summary.GetKey())
	}
	for name, value := range summary.GetLabels() {
		row.Labels = append(row.Labels, []byte(name+"="+value))
	}
	for _, environment := range spec.Environments {
		row.EnvironmentIds = append(row.EnvironmentIds, environment.Proto.GetId())
	}
	return row
}

// Thread returns a thread as of its last commit.
func (s *Store) Thread(ctx context.Context, key thread.Key) (*spindlev1.Thread, error) {
	row, err := getThread(ctx, s.queries, key)
	if err != nil {
		return nil, err
	}
	return decodeThread(row)
}

// Heads returns the Epoch, Seq and Busy of those of the threads that exist.
func (s *Store) Heads(ctx context.Context, keys ...thread.Key) (map[thread.Key]thread.Head, error) {
	var params db.ListHeadsParams
	for _, key := range keys {
		params.TenantIds, params.ThreadIds = append(params.TenantIds, key.Tenant), append(params.ThreadIds, key.ID)
	}
	rows, err := s.queries.ListHeads(ctx, params)
	heads := make(map[thread.Key]thread.Head, len(rows))
	for _, row := range rows {
		heads[thread.Key{Tenant: row.TenantID, ID: row.ID, Internal: row.Internal}] = thread.Head{Epoch: row.Epoch, Seq: row.LastSeq, Busy: row.Busy}
	}
	return heads, wrap("read the ends of logs", err)
}

func getThread(ctx context.Context, queries *db.Queries, key thread.Key) (db.OrchestratorThread, error) {
	row, err := queries.GetThread(ctx, db.GetThreadParams{TenantID: key.Tenant, ThreadID: key.ID, Internal: key.Internal})
	if errors.Is(err, pgx.ErrNoRows) {
		return row, fault.NotFound("thread", key.ID)
	}
	return row, wrap("read thread", err)
}

// ThreadWithKey returns the thread that has a caller's own key, or nil.
func (s *Store) ThreadWithKey(ctx context.Context, tenant uuid.UUID, callerKey string) (*spindlev1.Thread, error) {
	row, err := s.queries.GetThreadByCallerKey(ctx, db.GetThreadByCallerKeyParams{TenantID: tenant, CallerKey: []byte(callerKey)})
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	if err != nil {
		return nil, wrap("find thread by key", err)
	}
	return decodeThread(row)
}

func decodeThread(row db.OrchestratorThread) (*spindlev1.Thread, error) {
	summary := &spindlev1.Thread{}
	if err := proto.Unmarshal(row.Summary, summary); err != nil {
		return nil, wrap("decode thread", err)
	}
	summary.State, summary.LastSeq, summary.LastTurnId = spindlev1.ThreadState(row.State), row.LastSeq, row.LastTurnID
	summary.UpdateTime = timestamppb.New(row.UpdatedAt)
	return summary, nil
}

func decodeAll[Row, Value any](rows []Row, decode func(Row) (Value, error)) (values []Value, err error) {
	values = make([]Value, len(rows))
	for i, row := range rows {
		if values[i], err = decode(row); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// DeleteThread removes a thread's rows, less the events that its forks share, and returns what it has left elsewhere.
func (s *Store) DeleteThread(ctx context.Context, claim Claim, receipt *thread.Receipt) (custody.Leftovers, error) {
	key := claim.Key
	leftovers := custody.Leftovers{ID: uuid.New(), Tenant: key.Tenant, Thread: key.ID}
	err := s.inTransaction(ctx, func(queries *db.Queries) error {
		lineage, err := lockLineage(ctx, queries, key)
		if err != nil {
			return err
		}
		deleted, err := queries.DeleteThread(ctx, db.DeleteThreadParams{TenantID: key.Tenant, ThreadID: key.ID, Epoch: claim.Epoch})
		if violates(err, "has_children") {
			return ErrHasChildren
		} else if err != nil || deleted == 0 {
			return cmp.Or(err, fault.ErrFenced)
		}
		workspaces, err := queries.DeleteThreadEnvironments(ctx, db.DeleteThreadEnvironmentsParams{TenantID: key.Tenant, ThreadID: key.ID})
		if err != nil {
			return err
		}
		if leftovers.Workspaces, err = decodeAll(workspaces, decodeWorkspace); err != nil {
			return err
		}
		for _, in := range lineage {
			if err := queries.TrimLog(ctx, db.TrimLogParams{TenantID: key.Tenant, ThreadID: in.thread}); err != nil {
				return err
			}
		}
		if err := insertLeftovers(ctx, queries, leftovers, 0); err != nil {
			return err
		}
		return insertReceipt(ctx, queries, key.Tenant, receipt)
	})
	return leftovers, wrap("delete thread", err)
}
