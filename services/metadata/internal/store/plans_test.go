package store

import (
	"testing"

	"github.com/google/uuid"

	"github.com/spindle/spindle/internal/localpg/pgtest"
	"github.com/spindle/spindle/services/metadata/internal/store/db"
)

func TestOneTenantOrAPageReadsFewOfThousands(t *testing.T) {
	s, err := Open(t.Context(), pgtest.NewDatabase(t))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	tx, err := s.pool.Begin(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer tx.Rollback(t.Context()) //nolint:errcheck // The database is this test's alone.
	if _, err := tx.Exec(t.Context(), `
		INSERT INTO metadata.tenants (id, name) SELECT lpad(i::text, 32, '0')::uuid, i FROM generate_series(0, 2000) i;
		INSERT INTO metadata.configurations (tenant_id) SELECT id FROM metadata.tenants ON CONFLICT DO NOTHING;
		ANALYZE`); err != nil {
		t.Fatal(err)
	}
	s.queries = db.New(tx)
	pgtest.ExpectFewRows(t, tx, 100, map[string]func() error{
		"one":    func() error { _, err := s.Tenant(t.Context(), uuid.Nil); return err },
		"a page": func() error { _, err := s.Tenants(t.Context(), "", 10); return err },
	})
}
