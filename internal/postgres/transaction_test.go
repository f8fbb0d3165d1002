package postgres_test

import (
	"errors"
	"os"
	"testing"
	"testing/fstest"

	"github.com/jackc/pgx/v5"

	"github.com/spindle/spindle/internal/localpg/pgtest"
	"github.com/spindle/spindle/internal/postgres"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Run(m)) }

const (
	insert = "-- name: Insert :exec\nINSERT INTO numbers VALUES ($1)"
	negate = "-- name: Negate :execrows\nUPDATE numbers SET n = -n"
	sum    = "SELECT coalesce(sum(n), 0) FROM numbers"
)

func TestATransactionIsWholeOrNothing(t *testing.T) {
	ctx := t.Context()
	pool, err := postgres.Open(ctx, pgtest.NewDatabase(t), "test", fstest.MapFS{"1.sql": {Data: []byte("CREATE TABLE numbers (n integer PRIMARY KEY)")}})
	if err != nil {
		t.Fatal(err)
	}
	defer pool.Close()
	add := func(tx *postgres.Transaction, n int) error {
		_, err := tx.Exec(ctx, insert, n)
		return err
	}
	read := func(tx *postgres.Transaction) error {
		var n int
		if err := tx.QueryRow(ctx, sum).Scan(&n); err != nil || n == 1 {
			return err
		}
		return errors.New("a read has overtaken a write")
	}
	for _, row := range []struct {
		name string
		// rest follows the insertion of 1.
		rest func(*postgres.Transaction) error
		// want is zero for a failure.
		want int
	}{
		{"writes alone", func(tx *postgres.Transaction) error { return add(tx, 2) }, 3},
		{"a last write that fails", func(tx *postgres.Transaction) error { return add(tx, 1) }, 0},
		{"a read between writes", func(tx *postgres.Transaction) error { return errors.Join(read(tx), add(tx, 2)) }, 3},
		{"a write that fails after a read", func(tx *postgres.Transaction) error { return errors.Join(read(tx), add(tx, 1)) }, 0},
		{"work that fails", func(*postgres.Transaction) error { return os.ErrInvalid }, 0},
		{"work that fails after a read", func(tx *postgres.Transaction) error { return errors.Join(read(tx), os.ErrInvalid) }, 0},
		{"an error that is passed over", func(tx *postgres.Transaction) error {
			_ = errors.Join(add(tx, 1), read(tx))
			return nil
		}, 0},
		{"a missing row", func(tx *postgres.Transaction) error {
			if err := tx.QueryRow(ctx, "SELECT 1 WHERE false").Scan(new(int)); !errors.Is(err, pgx.ErrNoRows) {
				return os.ErrInvalid
			}
			return add(tx, 2)
		}, 3},
		{"a count of rows", func(tx *postgres.Transaction) error {
			tag, err := tx.Exec(ctx, negate)
			return errors.Join(err, add(tx, 5*int(tag.RowsAffected())))
		}, 4},
		{"many rows", func(tx *postgres.Transaction) error {
			rows, _ := tx.Query(ctx, "SELECT n FROM numbers")
			found, err := pgx.CollectRows(rows, pgx.RowTo[int])
			return errors.Join(err, add(tx, 5*len(found)))
		}, 6},
	} {
		failure := pool.Transact(ctx, func(tx *postgres.Transaction) error { return errors.Join(add(tx, 1), row.rest(tx)) })
		var got int
		err := pool.QueryRow(ctx, "WITH gone AS (DELETE FROM numbers RETURNING n) SELECT coalesce(sum(n), 0) FROM gone").Scan(&got)
		if err != nil || got != row.want || (failure == nil) != (row.want != 0) {
			t.Errorf("%s: the transaction gave %v, and left %d, %v", row.name, failure, got, err)
		}
	}
}
