// Package store keeps tenants, keys and facts in Postgres.
package store

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/spindle/spindle/internal/postgres"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/store/db"
)

// defaultTenant is the operators' own.
const defaultTenant = "default"

// ErrNotFound reports a row that does not exist, or that is another tenant's.
var ErrNotFound = pgx.ErrNoRows

//go:embed migrations/*.sql
var files embed.FS

// A Store is safe for concurrent use.
type Store struct {
	pool    *postgres.Pool
	queries *db.Queries
	// scans is for statistics alone.
	scans *pgxpool.Pool
}

// Open brings the schema up to date and makes sure of the default tenant.
func Open(ctx context.Context, url string) (*Store, error) {
	migrations, err := fs.Sub(files, "migrations")
	if err != nil {
		return nil, err
	}
	pool, err := postgres.Open(ctx, url, "metadata", migrations)
	if err != nil {
		return nil, err
	}
	if err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return seed(ctx, db.New(tx)) }); err != nil {
		pool.Close()
		return nil, fmt.Errorf("set up the default tenant: %w", err)
	}
	config := pool.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = scanConnections, 0, 0
	scans, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		pool.Close()
		return nil, err
	}
	return &Store{pool: pool, queries: db.New(pool), scans: scans}, nil
}

func seed(ctx context.Context, queries *db.Queries) error {
	tenant, err := queries.EnsureTenant(ctx, db.EnsureTenantParams{Name: defaultTenant})
	if err != nil {
		return err
	}
	return giveFirstAllowance(ctx, queries, tenant.ID, &spindlev1.Allowance{HostFolders: true})
}

// IsOutage reports whether an error means that Postgres is away, and not that it refuses.
func IsOutage(err error) bool {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		// Connection exception, insufficient resources, operator intervention.
		return slices.Contains([]string{"08", "53", "57"}, refusal.Code[:min(2, len(refusal.Code))])
	}
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	_, connected := errors.AsType[*net.OpError](err)
	return connecting || connected || errors.Is(err, io.ErrUnexpectedEOF)
}

// Close waits for queries in progress.
func (s *Store) Close() {
	s.scans.Close()
	s.pool.Close()
}

// change runs work in one transaction.
func (s *Store) change(ctx context.Context, work func(*db.Queries) error) error {
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error { return work(db.New(tx)) })
}

// transact is change for work that has a result.
func transact[T any](ctx context.Context, s *Store, work func(*db.Queries) (T, error)) (result T, err error) {
	err = s.change(ctx, func(queries *db.Queries) (err error) {
		result, err = work(queries)
		return err
	})
	return result, err
}
