package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	// With two, one group is gathered and sent while the other's WAL is flushed.
	committers   = 2
	maxGroupSize = 128
)

type appendRequest struct {
	batch *encodedBatch
	done  chan error // Has room for the one answer.
}

// Append commits a batch, in one transaction with those of other threads that
// are waiting. It goes on through an outage until ctx ends, and writes the batch
// at most once. A stale claim gets fault.ErrFenced, as does a reservation from a purse that has been closed.
func (s *Store) Append(ctx context.Context, claim Claim, batch thread.Batch) error {
	encoded, err := encodeBatch(claim, batch)
	if err != nil {
		return wrap("encode events", err)
	}
	err = s.persist(ctx, "append to log", func(ctx context.Context) error {
		var err error
		if hasWorkspaceRows(batch) || hasCorrespondence(batch) || len(batch.Blobs) > 0 {
			err = s.appendAlone(ctx, claim.Key, encoded, batch)
		} else {
			err = s.joinGroup(ctx, encoded)
		}
		if violates(err, "fenced") {
			return s.checkWritten(ctx, encoded.log)
		}
		return err
	})
	if err == nil && len(batch.Facts) > 0 {
		signal(s.factsWritten)
	}
	if err == nil && len(batch.Announced) > 0 {
		signal(s.announced)
	}
	return err
}

func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

func (s *Store) joinGroup(ctx context.Context, batch *encodedBatch) error {
	began := time.Now()
	request := &appendRequest{batch: batch, done: make(chan error, 1)}
	select {
	case s.appends <- request:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-request.done:
		if err == nil { // A refused connection is quicker than any commit.
			s.delay.noteSince(began)
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// checkWritten tells an earlier attempt that was committed, though its answer was lost, from a takeover.
func (s *Store) checkWritten(ctx context.Context, params db.AppendToLogParams) error {
	end, err := s.queries.GetLogEnd(ctx, db.GetLogEndParams{TenantID: params.TenantID, ThreadID: params.ThreadID})
	if errors.Is(err, pgx.ErrNoRows) || err == nil && (end.Epoch != params.Epoch || end.LastSeq != params.LastSeq) {
		return fault.ErrFenced
	}
	return err
}

func (s *Store) commitGroups(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case first := <-s.appends:
			s.commitGroup(ctx, s.gather(first))
		}
	}
}

// gather never waits: a group is whatever arrived during the last commit.
func (s *Store) gather(first *appendRequest) []*appendRequest {
	group := []*appendRequest{first}
	for len(group) < maxGroupSize {
		select {
		case request := <-s.appends:
			group = append(group, request)
		default:
			return group
		}
	}
	return group
}

// commitGroup takes one round trip.
func (s *Store) commitGroup(ctx context.Context, group []*appendRequest) {
	attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
	err := s.inTransaction(attempt, func(queries *db.Queries) error {
		return each(attempt, group, func(ctx context.Context, request *appendRequest) error { return request.batch.write(ctx, queries) })
	})
	cancel()
	for i, request := range group {
		if err != nil && !IsTransient(err) && len(group) > 1 {
			s.commitGroup(ctx, group[i:i+1]) // So that only the thread at fault fails.
		} else {
			request.done <- err
		}
	}
}
