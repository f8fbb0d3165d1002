package store

import (
	"context"
	"time"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// Node returns this orchestrator's id.
func (s *Store) Node() uuid.UUID { return s.node }

// Orchestrators lists those that have shown life within an hour, this one included.
func (s *Store) Orchestrators(ctx context.Context) ([]*spindlev1.Member, error) {
	rows, err := s.queries.ListOrchestrators(ctx, s.lease.Seconds())
	nodes := make([]*spindlev1.Member, len(rows))
	for i, row := range rows {
		nodes[i] = &spindlev1.Member{
			Id: row.ID.String(), Incarnation: row.ID.String(), Role: spindlev1.MemberRole_MEMBER_ROLE_ORCHESTRATOR, Address: row.Address,
			State: spindlev1.MemberState_MEMBER_STATE_LOST, Load: int32(row.Turns),
		}
		if row.Live {
			nodes[i].State = spindlev1.MemberState_MEMBER_STATE_SERVING
		}
	}
	return nodes, wrap("list orchestrators", err)
}

// A RunningFilter selects a page of the threads that have a turn, in the order of their ids.
type RunningFilter struct {
	// Tenant is not valid for all.
	Tenant         uuid.NullUUID
	ParkedToo      bool
	UnchangedSince time.Time
	After          uuid.UUID
	Limit          int32
}

// A RunningThread is one that has a turn.
type RunningThread struct {
	*spindlev1.Thread
	Key    thread.Key
	Parked bool
	// Owner is valid only if that node is live.
	Owner uuid.NullUUID
}

// RunningThreads reads no row of an idle thread.
func (s *Store) RunningThreads(ctx context.Context, filter RunningFilter) ([]RunningThread, error) {
	rows, err := s.queries.ListRunningThreads(ctx, db.ListRunningThreadsParams{
		TenantID: filter.Tenant, ParkedToo: filter.ParkedToo, UnchangedSince: filter.UnchangedSince, AfterID: filter.After, MaxRows: filter.Limit,
		LeaseSeconds: s.lease.Seconds(),
	})
	if err != nil {
		return nil, wrap("list running threads", err)
	}
	return decodeAll(rows, func(row db.ListRunningThreadsRow) (RunningThread, error) {
		t := row.OrchestratorThread
		summary, err := decodeThread(t)
		return RunningThread{
			Thread: summary, Key: thread.Key{Tenant: t.TenantID, ID: t.ID, Internal: t.Internal}, Parked: t.Parked,
			Owner: uuid.NullUUID{UUID: t.Owner.UUID, Valid: row.Attended},
		}, err
	})
}

// FactsWaiting counts those in the outbox.
func (s *Store) FactsWaiting(ctx context.Context) (int64, error) {
	waiting, err := s.queries.CountOutbox(ctx)
	return waiting, wrap("count facts", err)
}
