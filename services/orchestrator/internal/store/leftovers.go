package store

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
)

// ReservationPeriod is how long a creation may take before what it has made is removed.
const ReservationPeriod = time.Hour

const leftoversPerSweep = 100

// Leftovers are things outside a transaction's reach: an executor's files and
// processes, and a thread's blobs. Their row stays until they are removed, so
// no crash leaks them.
type Leftovers struct {
	ID         uuid.UUID
	Tenant     uuid.UUID
	Thread     uuid.UUID // Zero if there is none.
	Workspaces []uuid.UUID
}

// Reserve records what is about to be made. It is removed in time, unless the
// thread or environment that it is for is created first.
func (s *Store) Reserve(ctx context.Context, leftovers Leftovers) error {
	return wrap("reserve", insertLeftovers(ctx, s.queries, leftovers, ReservationPeriod))
}

// Condemn ends a reservation early. It reports false if the creation was committed after all.
func (s *Store) Condemn(ctx context.Context, reservation Leftovers) (bool, error) {
	changed, err := s.queries.CondemnLeftovers(ctx, reservation.ID)
	return changed > 0, wrap("end reservation", err)
}

func insertLeftovers(ctx context.Context, queries *db.Queries, leftovers Leftovers, delay time.Duration) error {
	return queries.InsertLeftovers(ctx, db.InsertLeftoversParams{
		ID: leftovers.ID, TenantID: leftovers.Tenant,
		ThreadID:     uuid.NullUUID{UUID: leftovers.Thread, Valid: leftovers.Thread != uuid.Nil},
		WorkspaceIds: append([]uuid.UUID{}, leftovers.Workspaces...), // Nil would be NULL.
		DelaySeconds: delay.Seconds(),
	})
}

func keep(ctx context.Context, queries *db.Queries, reservation Leftovers) error {
	kept, err := queries.KeepLeftovers(ctx, reservation.ID)
	if err == nil && kept == 0 {
		return fault.New(fault.KindUnavailable, "creating took more than %s, and was given up", ReservationPeriod)
	}
	return err
}

// DueLeftovers returns some of the leftovers that should be removed now.
func (s *Store) DueLeftovers(ctx context.Context) ([]Leftovers, error) {
	rows, err := s.queries.ListDueLeftovers(ctx, leftoversPerSweep)
	due := make([]Leftovers, len(rows))
	for i, row := range rows {
		due[i] = Leftovers{ID: row.ID, Tenant: row.TenantID, Thread: row.ThreadID.UUID, Workspaces: row.WorkspaceIds}
	}
	return due, wrap("list leftovers", err)
}

// Cleared finishes with leftovers whose files are gone, and frees the blobs that only their thread used.
func (s *Store) Cleared(ctx context.Context, leftovers Leftovers) error {
	return wrap("clear leftovers", s.inTransaction(ctx, func(queries *db.Queries) error {
		hashes, err := queries.DeleteBlobRefs(ctx, db.DeleteBlobRefsParams{TenantID: leftovers.Tenant, ThreadID: leftovers.Thread})
		if err != nil {
			return err
		}
		if err := queries.DeleteUnusedBlobs(ctx, db.DeleteUnusedBlobsParams{TenantID: leftovers.Tenant, Sha256s: hashes}); err != nil {
			return err
		}
		_, err = queries.DeleteLeftovers(ctx, leftovers.ID)
		return err
	}))
}
