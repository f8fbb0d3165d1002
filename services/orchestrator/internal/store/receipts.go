package store

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const receiptLifetime = 7 * 24 * time.Hour

// Recall fills in response, and reports true, if the receipt's request has been answered before.
func (s *Store) Recall(ctx context.Context, tenant uuid.UUID, receipt *thread.Receipt, response proto.Message) (bool, error) {
	row, err := s.queries.GetReceipt(ctx, db.GetReceiptParams{TenantID: tenant, Key: []byte(receipt.Key)})
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return false, nil
	case err != nil:
		return false, wrap("read receipt", err)
	case !bytes.Equal(row.Digest, receipt.Digest):
		return false, fault.Invalid("idempotency_key", "it was used for a different request")
	}
	return true, wrap("decode receipt", proto.Unmarshal(row.Response, response))
}

// Remember stores the receipt, which may be nil, of a request that changed nothing.
func (s *Store) Remember(ctx context.Context, tenant uuid.UUID, receipt *thread.Receipt) error {
	return wrap("store receipt", insertReceipt(ctx, s.queries, tenant, receipt))
}

func insertReceipt(ctx context.Context, queries *db.Queries, tenant uuid.UUID, receipt *thread.Receipt) error {
	rows, err := encodeReceipt(tenant, receipt)
	if err != nil {
		return err
	}
	return each(ctx, rows, queries.InsertReceipt)
}

// encodeReceipt returns no row for a nil receipt.
func encodeReceipt(tenant uuid.UUID, receipt *thread.Receipt) ([]db.InsertReceiptParams, error) {
	if receipt == nil {
		return nil, nil
	}
	response, err := proto.Marshal(receipt.Response)
	return []db.InsertReceiptParams{{TenantID: tenant, Key: []byte(receipt.Key), Digest: receipt.Digest, Response: response}}, err
}

// Expire forgets old receipts, and nodes and executors that died long ago.
func (s *Store) Expire(ctx context.Context) error {
	return wrap("expire rows", errors.Join(
		s.queries.DeleteOldReceipts(ctx, receiptLifetime.Seconds()),
		s.queries.DeleteLongDeadNodes(ctx),
		s.queries.MergePastSpend(ctx),
		s.queries.DeleteUnreachableLeftovers(ctx),
	))
}

// ErrRepeat reports a change that is known to have been committed under the same key.
var ErrRepeat = errors.New("the request has been answered")

// IsRepeat reports whether a change failed because its receipt's key has been committed meanwhile.
func IsRepeat(err error) bool { return errors.Is(err, ErrRepeat) || violates(err, "receipts_pkey") }
