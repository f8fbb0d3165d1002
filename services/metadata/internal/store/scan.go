package store

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/stats"
)

// These two are not sqlc's, whose code would hold all the rows at once.
const (
	ofTenant    = ` AND ($3::uuid IS NULL OR tenant_id = $3) AND NOT EXISTS (SELECT FROM metadata.deleted_tenants d WHERE d.id = tenant_id)`
	selectFacts = `SELECT tenant_id, payload FROM metadata.facts WHERE end_time >= $1 AND end_time < $2` + ofTenant
	selectCells = `SELECT start_time, tenant_id, facet, value, data FROM metadata.cells
		WHERE start_time >= $1 AND start_time < $2 AND hours = $4 AND ($5::bytea[] IS NULL OR facet = ANY ($5)) AND ($6::bytea = '' OR value = $6)` + ofTenant
)

// scanning begins a transaction whose reads agree. The best plan depends on which of their parameters are null.
var scanning = pgx.TxOptions{BeginQuery: "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL jit = off"}

// A scan streams facts or cells. Its zero tenant, facets and value select all.
type scan struct {
	tenant pgtype.UUID
	facets [][]byte
	value  string
	// cell must not keep the cell's data.
	cell func(start time.Time, _ stats.Cell) error
	fact func(tenant uuid.UUID, _ *spindlev1.TurnFact) error
}

func (s scan) read(ctx context.Context, tx pgx.Tx, piece stats.Piece) error {
	var (
		start              time.Time
		tenant             uuid.UUID
		facet, value, data pgtype.DriverBytes
	)
	if piece.Span == stats.Single {
		rows, _ := tx.Query(ctx, selectFacts, piece.Since, piece.Until, s.tenant) // The rows hold its error.
		_, err := pgx.ForEachRow(rows, []any{&tenant, &data}, func() error {
			fact, err := decodeFact(data)
			if err != nil {
				return err
			}
			return s.fact(tenant, fact)
		})
		return err
	}
	rows, _ := tx.Query(ctx, selectCells, piece.Since, piece.Until, s.tenant, int16(piece.Span), s.facets, []byte(s.value))
	_, err := pgx.ForEachRow(rows, []any{&start, &tenant, &facet, &value, &data}, func() error {
		return s.cell(start, stats.Cell{Tenant: tenant, Facet: string(facet), Value: string(value), Data: data})
	})
	return err
}
