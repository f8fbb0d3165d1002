package store

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	// With two, one group is gathered and sent while the other's WAL is flushed.
	committers   = 2
	maxGroupSize = 128
)

// errNotAtEnd reports that an append's epoch or position was not the thread's.
var errNotAtEnd = errors.New("the log has moved on")

type appendRequest struct {
	params db.AppendToLogParams
	done   chan error // Has room for the one answer.
}

// Append commits a batch, in one transaction with those of other threads that
// are waiting. It goes on through an outage until ctx ends, and writes the batch
// at most once. A stale claim gets fault.ErrFenced, as does a reservation from a purse that has been closed.
func (s *Store) Append(ctx context.Context, claim Claim, batch thread.Batch) error {
	params, err := encodeBatch(claim, batch)
	if err != nil {
		return wrap("encode events", err)
	}
	err = s.persist(ctx, "append to log", func(ctx context.Context) error {
		var err error
		if hasWorkspaceRows(batch) || hasCorrespondence(batch) {
			err = s.appendAlone(ctx, claim.Key, params, batch)
		} else {
			err = s.joinGroup(ctx, params)
		}
		if errors.Is(err, errNotAtEnd) {
			return s.checkWritten(ctx, params)
		}
		return err
	})
	if err == nil && len(batch.Facts) > 0 {
		select {
		case s.factsWritten <- struct{}{}:
		default:
		}
	}
	return err
}

func (s *Store) joinGroup(ctx context.Context, params db.AppendToLogParams) error {
	request := &appendRequest{params: params, done: make(chan error, 1)}
	select {
	case s.appends <- request:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-request.done:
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

func (s *Store) commitGroup(ctx context.Context, group []*appendRequest) {
	params := make([]db.AppendToLogParams, len(group))
	for i, request := range group {
		params[i] = request.params
	}
	attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
	written, err := appendAll(attempt, s.queries, params...)
	cancel()
	for i, request := range group {
		switch {
		case err != nil && !IsTransient(err) && len(group) > 1:
			s.commitGroup(ctx, group[i:i+1]) // So that only the thread at fault fails.
		case err == nil && !written[i]:
			request.done <- errNotAtEnd
		default:
			request.done <- err
		}
	}
}

// appendAll sends the statements in one round trip. An error undoes them all.
func appendAll(ctx context.Context, queries *db.Queries, params ...db.AppendToLogParams) (written []bool, err error) {
	written = make([]bool, len(params))
	results := queries.AppendToLog(ctx, params)
	results.QueryRow(func(i int, ok bool, rowErr error) {
		written[i] = ok
		if err == nil {
			err = rowErr
		}
	})
	if commitErr := results.Close(); err == nil {
		err = commitErr
	}
	return written, err
}

func encodeBatch(claim Claim, batch thread.Batch) (db.AppendToLogParams, error) {
	params := db.AppendToLogParams{
		TenantID: claim.Key.Tenant, ThreadID: claim.Key.ID, Epoch: claim.Epoch, AfterSeq: batch.After,
		LastSeq: batch.Head.Seq, State: int16(batch.Head.State), Busy: batch.Head.Busy, Parked: batch.Head.Parked,
		LastTurnID: batch.Head.LastTurnID, UpdatedAt: batch.Head.Updated,
		Queued: batch.Head.Queued, QuestionDueAt: pgtype.Timestamptz{Time: batch.Head.QuestionDue, Valid: !batch.Head.QuestionDue.IsZero()},
	}
	encodePosting(&params, batch.Posting)
	var failure error
	encode := func(message proto.Message) []byte {
		payload, err := proto.Marshal(message)
		failure = errors.Join(failure, err)
		return payload
	}
	for _, event := range batch.Events {
		if event.GetSeq() == 0 {
			continue
		}
		params.Seqs = append(params.Seqs, event.GetSeq())
		params.ItemTurnIds = append(params.ItemTurnIds, event.GetItemCompleted().GetTurnId())
		payload := encode(event)
		params.Payloads, params.AddedBytes = append(params.Payloads, payload), params.AddedBytes+int64(len(payload))
		if thread.TurnOf(event) != nil {
			pointTurnAt(&params, event.GetTurnId(), event.GetSeq())
		}
	}
	for _, fact := range batch.Facts {
		params.FactIds = append(params.FactIds, fact.GetTurnId())
		params.Facts = append(params.Facts, encode(fact))
	}
	if summary := batch.Head.Summary; summary != nil {
		params.Summary, params.SearchText = encode(summary), searchable(summary.GetName()+"\n"+summary.GetPreview())
	}
	if batch.Audit != nil {
		row, err := encodeAudit(*batch.Audit)
		params.AuditID, params.AuditShelf, params.AuditTerms, params.AuditPayload = row.ID, row.Shelf, row.Terms, row.Payload
		failure = errors.Join(failure, err)
	}
	if receipt := batch.Receipt; receipt != nil {
		params.ReceiptKey, params.ReceiptDigest, params.ReceiptResponse = []byte(receipt.Key), receipt.Digest, encode(receipt.Response)
	}
	return params, failure
}

// pointTurnAt lists each turn once, since one statement cannot change a row twice.
func pointTurnAt(params *db.AppendToLogParams, turnID string, seq int64) {
	if i := slices.Index(params.TurnIds, turnID); i >= 0 {
		params.TurnLastSeqs[i] = seq
		return
	}
	params.TurnIds = append(params.TurnIds, turnID)
	params.TurnFirstSeqs = append(params.TurnFirstSeqs, seq)
	params.TurnLastSeqs = append(params.TurnLastSeqs, seq)
}
