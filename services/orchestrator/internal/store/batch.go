package store

import (
	"cmp"
	"context"
	"errors"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/services/orchestrator/internal/spend"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// An encodedBatch is a batch as statements. Postgres takes about as long to ready a statement
// for a table as to write a row there, so a commit names only the tables that it changes.
type encodedBatch struct {
	log       db.AppendToLogParams
	purses    []uuid.UUID
	postings  []db.PostSpendParams
	turns     []db.PointTurnAtParams
	facts     []db.InsertFactParams
	receipts  []db.InsertReceiptParams
	audit     []db.PutAuditEntryParams
	blobs     []db.PutBlobParams
	announced []db.InsertDeliveryParams
}

// write violates "fenced" unless the thread's log ends where the batch begins, under its epoch, and its purses are open.
func (b *encodedBatch) write(ctx context.Context, queries *db.Queries) error {
	return cmp.Or(
		queries.AppendToLog(ctx, b.log),
		each(ctx, b.purses, queries.HoldPurse),
		each(ctx, b.postings, queries.PostSpend),
		each(ctx, b.turns, queries.PointTurnAt),
		each(ctx, b.facts, queries.InsertFact),
		each(ctx, b.receipts, queries.InsertReceipt),
		each(ctx, b.audit, queries.PutAuditEntry),
		each(ctx, b.blobs, queries.PutBlob),
		each(ctx, b.announced, queries.InsertDelivery),
	)
}

func each[Row any](ctx context.Context, rows []Row, query func(context.Context, Row) error) error {
	for _, row := range rows {
		if err := query(ctx, row); err != nil {
			return err
		}
	}
	return nil
}

func encodeBatch(claim Claim, batch thread.Batch) (*encodedBatch, error) {
	key, head := claim.Key, batch.Head
	b := &encodedBatch{purses: batch.Posting.Purses, postings: encodePosting(key, batch.Posting), log: db.AppendToLogParams{
		TenantID: key.Tenant, ThreadID: key.ID, Epoch: claim.Epoch, AfterSeq: batch.After,
		LastSeq: head.Seq, State: int16(head.State), Busy: head.Busy, Parked: head.Parked, LastTurnID: head.LastTurnID, UpdatedAt: head.Updated,
		Queued: head.Queued, QuestionDueAt: pgtype.Timestamptz{Time: head.QuestionDue, Valid: !head.QuestionDue.IsZero()},
	}}
	var failure error
	b.receipts, failure = encodeReceipt(key.Tenant, batch.Receipt)
	encode := func(message proto.Message) []byte {
		payload, err := proto.Marshal(message)
		failure = errors.Join(failure, err)
		return payload
	}
	for _, event := range batch.Events {
		if event.GetSeq() == 0 {
			continue
		}
		log, payload := &b.log, encode(event)
		log.Seqs, log.ItemTurnIds = append(log.Seqs, event.GetSeq()), append(log.ItemTurnIds, event.GetItemCompleted().GetTurnId())
		log.Payloads, log.AddedBytes = append(log.Payloads, payload), log.AddedBytes+int64(len(payload))
		if thread.TurnOf(event) != nil {
			b.turns = append(b.turns, db.PointTurnAtParams{TenantID: key.Tenant, ThreadID: key.ID, TurnID: event.GetTurnId(), Seq: event.GetSeq()})
		}
	}
	for _, fact := range batch.Facts {
		b.facts = append(b.facts, db.InsertFactParams{TenantID: key.Tenant, TurnID: fact.GetTurnId(), Payload: encode(fact)})
	}
	for _, event := range batch.Announced {
		row, err := Delivery{Lane: Lane{Tenant: key.Tenant}, ID: thread.NewID(), Event: event}.row()
		b.announced, failure = append(b.announced, row), errors.Join(failure, err)
	}
	for _, blob := range batch.Blobs {
		b.blobs = append(b.blobs, encodeBlob(key, blob))
	}
	if summary := head.Summary; summary != nil {
		b.log.Summary, b.log.SearchText = encode(summary), searchable(summary.GetName()+"\n"+summary.GetPreview())
	}
	if batch.Audit != nil {
		row, err := encodeAudit(*batch.Audit)
		row.TenantID, row.Final, row.Witnessed = key.Tenant, true, true
		b.audit, failure = append(b.audit, row), errors.Join(failure, err)
	}
	return b, failure
}

// encodePosting leaves the accounts alone if nothing changes there.
func encodePosting(key thread.Key, posting thread.Posting) []db.PostSpendParams {
	if posting.Spent == (spend.Amount{}) && posting.Reserved == (spend.Amount{}) {
		return nil
	}
	return []db.PostSpendParams{{
		TenantID: key.Tenant, RootID: posting.Root, ThreadID: key.ID,
		Tokens: posting.Spent.Tokens, NanoUsd: posting.Spent.NanoUSD, ReservedTokens: posting.Reserved.Tokens, ReservedNanoUsd: posting.Reserved.NanoUSD,
	}}
}
