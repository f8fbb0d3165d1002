package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"google.golang.org/grpc/codes"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/stats"
	"github.com/spindle/spindle/services/metadata/internal/store/db"
)

// scanConnections are apart from the rest, so that no number of reports delays a key's check or a fact's commit.
const scanConnections = 4

// These are variables only so that tests can lower them.
var (
	// maxSingleFacts bounds a query that cells cannot answer.
	maxSingleFacts int32 = 1_000_000
	statsTimeout         = 8 * time.Second
)

// Stats answers a query about one tenant or, if none is given, about all.
func (s *Store) Stats(ctx context.Context, tenant uuid.NullUUID, query *stats.Query) (answer *spindlev1.Stats, err error) {
	limited, cancel := context.WithTimeout(ctx, statsTimeout)
	defer cancel()
	err = pgx.BeginTxFunc(limited, s.scans, scanning, func(tx pgx.Tx) (err error) {
		answer, err = report(limited, tx, pgtype.UUID{Bytes: tenant.UUID, Valid: tenant.Valid}, query)
		return err
	})
	switch {
	case errors.Is(err, stats.ErrTooManyRows):
		return nil, refuse(codes.OutOfRange, "%v", err)
	case err != nil && limited.Err() != nil && ctx.Err() == nil:
		return nil, refuse(codes.DeadlineExceeded, "the statistics took over %s: take a shorter period or a longer interval, or try again when fewer are asked for", statsTimeout)
	}
	return answer, err
}

func report(ctx context.Context, tx pgx.Tx, tenant pgtype.UUID, query *stats.Query) (*spindlev1.Stats, error) {
	pieces, err := plan(ctx, db.New(tx), tenant, query)
	if err != nil {
		return nil, err
	}
	tenants, err := db.New(tx).ListAccessRevisions(ctx)
	if err != nil {
		return nil, err
	}
	names := make(map[uuid.UUID]string, len(tenants))
	for _, row := range tenants {
		names[row.ID] = row.Name
	}
	sums := stats.NewReport(query, func(id uuid.UUID) string { return names[id] })
	facets, value := query.Cells()
	reading := scan{tenant: tenant, value: value, fact: sums.AddFact, cell: sums.AddCell}
	for _, facet := range facets {
		reading.facets = append(reading.facets, []byte(facet))
	}
	for _, piece := range pieces {
		if err := reading.read(ctx, tx, piece); err != nil {
			return nil, err
		}
	}
	return sums.Finish()
}

func plan(ctx context.Context, queries *db.Queries, tenant pgtype.UUID, query *stats.Query) ([]stats.Piece, error) {
	if query.Coarsest() == stats.Single {
		pieces := query.Plan(nil)
		count, err := queries.CountFacts(ctx, db.CountFactsParams{Since: pieces[0].Since, Until: pieces[0].Until, TenantID: tenant, AtMost: maxSingleFacts + 1})
		if count > int64(maxSingleFacts) {
			err = cmp.Or(err, refuse(codes.OutOfRange, "the period has over %s turns, which is too many to split by the minute, or by two of the tool and the labels: take a shorter one",
				humanize.Comma(int64(maxSingleFacts))))
		}
		return pieces, err
	}
	marks, err := queries.ListStaleCells(ctx)
	stale := make([]stats.Piece, len(marks))
	for i, mark := range marks {
		stale[i] = pieceOf(mark)
	}
	return query.Plan(stale), err
}

func pieceOf(mark db.MetadataStaleCell) stats.Piece {
	span := stats.Span(mark.Hours)
	return stats.Piece{Span: span, Since: mark.StartTime, Until: mark.StartTime.Add(span.Duration())}
}
