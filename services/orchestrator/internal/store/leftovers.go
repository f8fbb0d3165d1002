package store

import (
	"context"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
)

// ReservationPeriod is how long a creation may take before what it has made is removed.
const ReservationPeriod = time.Hour

// LeftoversPerSweep is the most that DueLeftovers returns.
const LeftoversPerSweep = 100

// Reserve records what is about to be made. It is removed in time, unless the
// thread or environment that it is for is created first.
func (s *Store) Reserve(ctx context.Context, leftovers custody.Leftovers) error {
	return wrap("reserve", insertLeftovers(ctx, s.queries, leftovers, ReservationPeriod))
}

// Condemn ends a reservation early. It reports false if the creation was committed after all.
func (s *Store) Condemn(ctx context.Context, reservation custody.Leftovers) (bool, error) {
	changed, err := s.queries.CondemnLeftovers(ctx, reservation.ID)
	return changed > 0, wrap("end reservation", err)
}

func insertLeftovers(ctx context.Context, queries *db.Queries, leftovers custody.Leftovers, delay time.Duration) error {
	payload, err := proto.MarshalOptions{}.MarshalAppend([]byte{}, &storedv1.Leftovers{Workspaces: leftovers.Workspaces, Superseded: leftovers.Superseded})
	if err != nil {
		return err
	}
	return queries.InsertLeftovers(ctx, db.InsertLeftoversParams{
		ID: leftovers.ID, TenantID: leftovers.Tenant, ThreadID: nullIfZero(leftovers.Thread), ExecutorID: nullIfZero(leftovers.Executor),
		Payload: payload, DelaySeconds: delay.Seconds(),
	})
}

func nullIfZero(id uuid.UUID) uuid.NullUUID { return uuid.NullUUID{UUID: id, Valid: id != uuid.Nil} }

// explainExpiry names the failure of a creation whose reservation has run out.
func explainExpiry(err error) error {
	if violates(err, "reserved") {
		return fault.New(fault.KindUnavailable, "creating took more than %s, and was given up", ReservationPeriod)
	}
	return err
}

// DueLeftovers returns some of the leftovers that should be removed now, and that these executors can remove.
func (s *Store) DueLeftovers(ctx context.Context, executors []uuid.UUID) ([]custody.Leftovers, error) {
	rows, err := s.queries.ListDueLeftovers(ctx, db.ListDueLeftoversParams{ExecutorIds: executors, MaxRows: LeftoversPerSweep})
	if err != nil {
		return nil, wrap("list leftovers", err)
	}
	return decodeAll(rows, func(row db.OrchestratorLeftover) (custody.Leftovers, error) {
		var left storedv1.Leftovers
		err := proto.Unmarshal(row.Payload, &left)
		return custody.Leftovers{
			ID: row.ID, Tenant: row.TenantID, Thread: row.ThreadID.UUID, Executor: row.ExecutorID.UUID,
			Workspaces: left.GetWorkspaces(), Superseded: left.GetSuperseded(),
		}, wrap("decode leftovers", err)
	})
}

// Cleared finishes with leftovers whose files are gone, and frees the blobs that only their
// thread used. Executors that were away, and may have some, stay on record for their return.
func (s *Store) Cleared(ctx context.Context, leftovers custody.Leftovers, away []uuid.UUID) error {
	return wrap("clear leftovers", s.inTransaction(ctx, func(queries *db.Queries) error {
		if mine, err := queries.DeleteLeftovers(ctx, leftovers.ID); err != nil || mine == 0 {
			return err
		}
		for _, leftovers.Executor = range away {
			leftovers.ID = uuid.New()
			if err := insertLeftovers(ctx, queries, leftovers, 0); err != nil {
				return err
			}
		}
		hashes, err := queries.DeleteBlobRefs(ctx, db.DeleteBlobRefsParams{TenantID: leftovers.Tenant, ThreadID: leftovers.Thread})
		if err != nil {
			return err
		}
		return queries.DeleteUnusedBlobs(ctx, db.DeleteUnusedBlobsParams{TenantID: leftovers.Tenant, Sha256s: hashes})
	}))
}
