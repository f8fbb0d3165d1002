package postgres

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// statusFailed is that of a connection whose transaction has had an error.
const statusFailed = 'E'

// A Transaction runs the queries that sqlc generates, in as few round trips as they allow. An :exec
// query has no result, so it waits to be sent with the next that has one, or with the commit.
// Its error, too, comes from there.
type Transaction struct {
	conn    *pgx.Conn
	waiting []*pgx.QueuedQuery
	// begun is whether BEGIN is waiting or sent. What takes one round trip is a transaction without it.
	begun bool
}

// Transact commits what work does, unless it fails. Postgres ends a transaction whose process has frozen, and so frees its rows.
func (p *Pool) Transact(ctx context.Context, work func(*Transaction) error) error {
	conn, err := p.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	tx := &Transaction{conn: conn.Conn()}
	if err = work(tx); err == nil {
		err = tx.commit(ctx)
	}
	if err != nil && tx.begun {
		_, _ = conn.Exec(ctx, "ROLLBACK") // If this fails, the pool closes the connection.
	}
	return err
}

// Exec reports no rows for an :exec query.
func (tx *Transaction) Exec(ctx context.Context, sql string, args ...any) (tag pgconn.CommandTag, _ error) {
	query := tx.queue(sql, args...)
	if header, _, _ := strings.Cut(sql, "\n"); strings.HasSuffix(header, " :exec") {
		return tag, nil
	}
	query.Exec(func(result pgconn.CommandTag) error {
		tag = result
		return nil
	})
	err := tx.flush(ctx)
	return tag, err
}

// QueryRow sends nothing until the row is scanned.
func (tx *Transaction) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return rowFunc(func(dest ...any) error {
		var scanErr error
		tx.queue(sql, args...).QueryRow(func(row pgx.Row) error {
			scanErr = row.Scan(dest...)
			return nil // The batch would take a missing row for a failure of its own.
		})
		if err := tx.flush(ctx); err != nil {
			return err
		}
		return scanErr
	})
}

type rowFunc func(dest ...any) error

func (scan rowFunc) Scan(dest ...any) error { return scan(dest...) }

// Query takes a round trip of its own, since its rows are read as they come.
func (tx *Transaction) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	if err := tx.flush(ctx); err != nil {
		return nil, err
	}
	return tx.conn.Query(ctx, sql, args...)
}

func (tx *Transaction) queue(sql string, args ...any) *pgx.QueuedQuery {
	query := &pgx.QueuedQuery{SQL: sql, Arguments: args}
	tx.waiting = append(tx.waiting, query)
	return query
}

// flush sends what is waiting, and keeps the transaction open.
func (tx *Transaction) flush(ctx context.Context) error {
	if !tx.begun {
		tx.begun = true
		tx.waiting = slices.Insert(tx.waiting, 0, &pgx.QueuedQuery{SQL: "BEGIN"}, &pgx.QueuedQuery{SQL: "SET LOCAL idle_in_transaction_session_timeout = '5s'"})
	}
	return tx.send(ctx)
}

func (tx *Transaction) commit(ctx context.Context) error {
	if tx.conn.PgConn().TxStatus() == statusFailed { // Postgres would roll back, and call that a success.
		return pgx.ErrTxCommitRollback
	}
	if tx.begun {
		tx.queue("COMMIT")
	}
	return tx.send(ctx)
}

func (tx *Transaction) send(ctx context.Context) error {
	batch := &pgx.Batch{QueuedQueries: tx.waiting}
	if tx.waiting = nil; batch.Len() == 0 {
		return nil
	}
	return tx.conn.SendBatch(ctx, batch).Close()
}
