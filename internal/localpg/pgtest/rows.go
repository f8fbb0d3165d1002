package pgtest

import (
	"testing"

	"github.com/jackc/pgx/v5"
)

const rowsRead = `SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relnamespace <> 'pg_catalog'::regnamespace`

// ExpectFewRows fails a test if any of the reads, which must use tx, takes more than `most` rows from tables and indexes.
// It tries each as Postgres plans it for its arguments, and without them, as for a prepared statement.
func ExpectFewRows(t *testing.T, tx pgx.Tx, most int, reads map[string]func() error) {
	t.Helper()
	count := func() (rows int) {
		if err := tx.QueryRow(t.Context(), rowsRead).Scan(&rows); err != nil {
			t.Fatal(err)
		}
		return rows
	}
	for _, plans := range []string{"force_custom_plan", "force_generic_plan"} {
		if _, err := tx.Exec(t.Context(), "SET LOCAL plan_cache_mode = "+plans); err != nil {
			t.Fatal(err)
		}
		for name, read := range reads {
			before := count()
			if err := read(); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			if rows := count() - before; rows > most {
				t.Errorf("%s, with %s: %d rows were read", name, plans, rows)
			}
		}
	}
}
