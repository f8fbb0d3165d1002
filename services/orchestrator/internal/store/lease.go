package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	renewalsPerLease  = 4
	minRenewalTimeout = time.Second
)

// An OwnedElsewhereError reports that a thread belongs to another node, and cannot be taken from it yet.
type OwnedElsewhereError struct {
	// Address is that node's. It is empty if the thread is changing hands just now.
	Address string
}

func (*OwnedElsewhereError) Error() string { return "another orchestrator owns the thread" }

// A Claim is the right to append to a thread, until someone raises its epoch.
// The lease only says when they may: safety does not depend on any clock.
type Claim struct {
	Key   thread.Key
	Epoch int64
	// LastSeq is where the log ended when it was claimed.
	LastSeq int64
	// Busy is whether a turn was running there.
	Busy bool
	// LastOwnerSeen is the previous owner's last sign of life. It is zero if that one left in good order.
	LastOwnerSeen time.Time
}

// Claim makes this node a thread's owner, and fences all earlier ones.
func (s *Store) Claim(ctx context.Context, key thread.Key) (Claim, error) {
	row, err := s.queries.ClaimThread(ctx, db.ClaimThreadParams{
		TenantID: key.Tenant, ThreadID: key.ID, Internal: key.Internal, Node: s.node, LeaseSeconds: s.lease.Seconds(),
	})
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return Claim{}, fault.NotFound("thread", key.ID)
	case err != nil:
		return Claim{}, wrap("claim thread", err)
	case row.Epoch == nil && (row.OwnerAddress == nil || *row.OwnerAddress == s.address): // Or it is our predecessor's.
		return Claim{}, &OwnedElsewhereError{}
	case row.Epoch == nil:
		return Claim{}, &OwnedElsewhereError{Address: *row.OwnerAddress}
	}
	return Claim{Key: key, Epoch: *row.Epoch, LastSeq: *row.LastSeq, Busy: *row.Busy, LastOwnerSeen: row.LastOwnerSeen.Time}, nil
}

// Release lets any node claim the thread.
func (s *Store) Release(ctx context.Context, claim Claim) error {
	return wrap("release thread", s.queries.ReleaseThread(ctx, db.ReleaseThreadParams{
		TenantID: claim.Key.Tenant, ThreadID: claim.Key.ID, Epoch: claim.Epoch,
	}))
}

// Unattended lists the threads in mid-turn that no other live node owns.
func (s *Store) Unattended(ctx context.Context) ([]thread.Key, error) {
	rows, err := s.queries.ListUnattendedThreads(ctx, db.ListUnattendedThreadsParams{Node: s.node, LeaseSeconds: s.lease.Seconds()})
	return threadKeys(rows), wrap("list unattended threads", err)
}

// renewLease has a connection of its own, so that no load on the pool can cost this node its threads.
func (s *Store) renewLease(ctx context.Context, timeout time.Duration) (err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if s.leaseConn == nil {
		if s.leaseConn, err = s.pool.Connect(ctx); err != nil {
			return wrap("renew lease", err)
		}
	}
	lapsed, err := db.New(s.leaseConn).RenewLease(ctx, db.RenewLeaseParams{Node: s.node, Address: s.address, LeaseSeconds: s.lease.Seconds()})
	if err != nil {
		s.hangUp(ctx) // It may lead to a primary that has turned standby.
		return wrap("renew lease", err)
	}
	s.lapsed.Store(lapsed)
	return nil
}

func (s *Store) hangUp(ctx context.Context) {
	if s.leaseConn != nil {
		s.leaseConn.Close(ctx)
		s.leaseConn = nil
	}
}

// LapsedLately reports whether other nodes may have taken threads from this one
// within the last two leases: long enough for any such claim to have been committed.
func (s *Store) LapsedLately() bool { return s.lapsed.Load() }

// keepLease gives up a renewal within half a lease: once Postgres is back, other nodes
// wait only one lease for this one. It is also the first to know that an outage is over.
func (s *Store) keepLease(ctx context.Context) {
	ticker := time.NewTicker(s.lease / renewalsPerLease)
	defer ticker.Stop()
	for failing, stalled := false, false; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		err := s.renewLease(ctx, max(s.lease/2, minRenewalTimeout))
		switch {
		case err != nil && !failing && ctx.Err() == nil:
			s.logger.Warn("cannot reach Postgres: turns wait until it is back", "error", err)
		case err == nil && stalled:
			s.pool.Sever()
		case err == nil && failing:
			s.pool.Reset()
		}
		failing = err != nil
		stalled = failing && (stalled || pgconn.Timeout(err) || errors.Is(err, context.DeadlineExceeded))
	}
}
