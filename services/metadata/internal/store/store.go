// Package store keeps tenants, keys and facts in Postgres.
package store

import (
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/spindle/spindle/internal/postgres"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	"github.com/spindle/spindle/services/metadata/internal/store/db"
)

const defaultTenant = "default"

// ErrNotFound reports a row that does not exist, or that is another tenant's.
var ErrNotFound = pgx.ErrNoRows

//go:embed migrations/*.sql
var files embed.FS

// A Store is safe for concurrent use.
type Store struct {
	pool    *postgres.Pool
	queries *db.Queries
}

// Open brings the schema up to date and makes sure of the default tenant. If
// operatorKey is set, it takes the place of the one that was configured before.
func Open(ctx context.Context, url, operatorKey string) (*Store, error) {
	migrations, err := fs.Sub(files, "migrations")
	if err != nil {
		return nil, err
	}
	pool, err := postgres.Open(ctx, url, "metadata", migrations)
	if err != nil {
		return nil, err
	}
	if err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return seed(ctx, db.New(tx), operatorKey) }); err != nil {
		pool.Close()
		return nil, fmt.Errorf("create the default tenant: %w", err)
	}
	return &Store{pool: pool, queries: db.New(pool)}, nil
}

func seed(ctx context.Context, queries *db.Queries, operatorKey string) error {
	tenant, err := queries.EnsureTenant(ctx, defaultTenant)
	if err != nil || operatorKey == "" {
		return err
	}
	sum := sha256.Sum256([]byte(operatorKey))
	return queries.ConfigureOperatorKey(ctx, db.ConfigureOperatorKeyParams{Sha256: sum[:], TenantID: tenant})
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
func (s *Store) Close() { s.pool.Close() }

// ResolveKey returns who holds the key that has this SHA-256.
func (s *Store) ResolveKey(ctx context.Context, sum []byte) (*metadatav1.Principal, error) {
	key, err := s.queries.GetKey(ctx, sum)
	if err != nil {
		return nil, fmt.Errorf("look up a key: %w", err)
	}
	return &metadatav1.Principal{TenantId: key.TenantID.String(), Operator: key.Operator}, nil
}
