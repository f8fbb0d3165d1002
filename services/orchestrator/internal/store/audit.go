package store

import (
	"context"
	"slices"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/audit"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
)

// rowsPerDelete keeps the transactions of a large removal short.
const rowsPerDelete = 10_000

// PutAudit implements audit.Table, in one transaction.
func (s *Store) PutAudit(ctx context.Context, records ...audit.Record) error {
	rows, err := decodeAll(records, encodeAudit)
	if err != nil {
		return wrap("encode audit entries", err)
	}
	slices.SortFunc(rows, func(a, b db.PutAuditEntryParams) int { return slices.Compare(a.ID[:], b.ID[:]) })
	return wrap("write the audit log", s.inTransaction(ctx, func(queries *db.Queries) error { return each(ctx, rows, queries.PutAuditEntry) }))
}

func encodeAudit(record audit.Record) (db.PutAuditEntryParams, error) {
	payload, err := proto.Marshal(record.Entry)
	return db.PutAuditEntryParams{
		ID: uuid.MustParse(record.Entry.GetId()), TenantID: record.Shelf.Tenant, Shelf: record.Shelf.Number, Final: record.Final,
		Terms: audit.Terms(record.Entry), Payload: payload,
	}, err
}

// An AuditFilter chooses the entries whose ids are from From on and below Before, and that have all of Terms.
type AuditFilter struct {
	// Tenant is not valid for everyone's entries.
	Tenant       uuid.NullUUID
	From, Before uuid.UUID
	Terms        []string
	Limit        int32
}

// Audit returns entries, newest first.
func (s *Store) Audit(ctx context.Context, filter AuditFilter) (_ []*spindlev1.AuditEntry, err error) {
	var rows [][]byte
	if filter.Tenant.Valid {
		rows, err = s.queries.ListTenantAudit(ctx, db.ListTenantAuditParams{
			TenantID: filter.Tenant.UUID, FromID: filter.From, BeforeID: filter.Before, Terms: filter.Terms, MaxRows: filter.Limit,
		})
	} else {
		rows, err = s.queries.ListWholeAudit(ctx, db.ListWholeAuditParams{FromID: filter.From, BeforeID: filter.Before, Terms: filter.Terms, MaxRows: filter.Limit})
	}
	if err != nil {
		return nil, wrap("read the audit log", err)
	}
	return decodeAll(rows, func(payload []byte) (*spindlev1.AuditEntry, error) {
		entry := &spindlev1.AuditEntry{}
		return entry, wrap("decode an audit entry", proto.Unmarshal(payload, entry))
	})
}

// ExpireAudit implements audit.Table.
func (s *Store) ExpireAudit(ctx context.Context, before uuid.UUID) error {
	return wrap("expire the audit log", deleteInParts(func() (int64, error) {
		return s.queries.DeleteOldAudit(ctx, db.DeleteOldAuditParams{BeforeID: before, MaxRows: rowsPerDelete})
	}))
}

// TrimAudit implements audit.Table.
func (s *Store) TrimAudit(ctx context.Context, shelf audit.Shelf, kept int) error {
	return wrap("trim the audit log", deleteInParts(func() (int64, error) {
		return s.queries.TrimAuditShelf(ctx, db.TrimAuditShelfParams{TenantID: shelf.Tenant, Shelf: shelf.Number, Kept: int32(kept), MaxRows: rowsPerDelete})
	}))
}

func deleteInParts(deletePart func() (int64, error)) error {
	for {
		if deleted, err := deletePart(); err != nil || deleted < rowsPerDelete {
			return err
		}
	}
}
