package postgres

import (
	"context"
	"fmt"
	"hash/crc32"
	"io/fs"
	"slices"

	"github.com/jackc/pgx/v5"
)

// migrate applies, in the order of their names, the files that the database has not seen. It is all one
// transaction, whose lock keeps other processes out and ends with it, even if this one freezes.
// Migrations that only a newer release knows are left alone, so each must suit the release before it.
func migrate(ctx context.Context, conn *pgx.Conn, schema string, migrations fs.FS) error {
	files, err := fs.Glob(migrations, "*.sql")
	if err != nil {
		return err
	}
	table := pgx.Identifier{"spindle_" + schema + "_applied"}.Sanitize()
	begin := fmt.Sprintf(`BEGIN ISOLATION LEVEL READ COMMITTED;
		SET LOCAL idle_in_transaction_session_timeout = '10s';
		SELECT pg_advisory_xact_lock(%d);
		CREATE TABLE IF NOT EXISTS %s (name text PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())`,
		crc32.ChecksumIEEE([]byte(table)), table)
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: begin}, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, "SELECT name FROM "+table, pgx.QueryExecModeExec) // The rows hold its error.
		applied, err := pgx.CollectRows(rows, pgx.RowTo[string])
		for _, file := range files {
			if err == nil && !slices.Contains(applied, file) {
				err = apply(ctx, tx, table, migrations, file)
			}
		}
		return err
	})
}

func apply(ctx context.Context, tx pgx.Tx, table string, migrations fs.FS, file string) error {
	statements, err := fs.ReadFile(migrations, file)
	if err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, string(statements)); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	_, err = tx.Exec(ctx, "INSERT INTO "+table+" (name) VALUES ($1)", pgx.QueryExecModeExec, file)
	return err
}
