package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const foreignKeyViolation = "23503"

// tenantTables asks the catalog, so that no table can be forgotten. Threads come first: without its row, nothing appends to a thread's log.
const tenantTables = `SELECT c.oid::regclass::text FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
	WHERE c.relnamespace = 'orchestrator'::regnamespace AND c.relkind = 'r' AND a.attname = 'tenant_id' AND NOT a.attisdropped
	ORDER BY c.relname <> 'threads', c.relname DESC`

// PurgeTenant removes a tenant's rows from every table that has a tenant_id, and reports whether it found any.
// Rows that others still referred to, or that were added meanwhile, go at the next call.
func (s *Store) PurgeTenant(ctx context.Context, tenant uuid.UUID) (found bool, _ error) {
	rows, _ := s.pool.Query(ctx, tenantTables) // The rows hold its error.
	tables, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return false, wrap("list the tables", err)
	}
	for _, table := range tables {
		statement := fmt.Sprintf("DELETE FROM %[1]s WHERE ctid = ANY (ARRAY(SELECT ctid FROM %[1]s WHERE tenant_id = $1 LIMIT %d))", table, rowsPerDelete)
		err := deleteInParts(func() (int64, error) {
			tag, err := s.pool.Exec(ctx, statement, tenant)
			found = found || tag.RowsAffected() > 0
			return tag.RowsAffected(), err
		})
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == foreignKeyViolation {
			found = true
		} else if err != nil {
			return found, wrap("purge "+table, err)
		}
	}
	return found, nil
}

// ForgetAnswersAbout removes those of one tenant's receipts that name another.
func (s *Store) ForgetAnswersAbout(ctx context.Context, holder, tenant uuid.UUID) error {
	return wrap("purge receipts", s.queries.DeleteReceiptsMentioning(ctx, db.DeleteReceiptsMentioningParams{TenantID: holder, Mention: []byte(tenant.String())}))
}

// IdleThreads returns some of a tenant's threads that have had no turn and no change for a time.
func (s *Store) IdleThreads(ctx context.Context, tenant uuid.UUID, idle time.Duration, limit int32) ([]thread.Key, error) {
	rows, err := s.queries.ListIdleThreads(ctx, db.ListIdleThreadsParams{
		TenantID: tenant, IdleSeconds: idle.Seconds(), MaxRows: limit,
		States: stateNumbers(spindlev1.ThreadState_THREAD_STATE_IDLE, spindlev1.ThreadState_THREAD_STATE_ARCHIVED),
	})
	keys := make([]thread.Key, len(rows))
	for i, row := range rows {
		keys[i] = thread.Key{Tenant: tenant, ID: row.ID, Internal: row.Internal}
	}
	return keys, wrap("list idle threads", err)
}
