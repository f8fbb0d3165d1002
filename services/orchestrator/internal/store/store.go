// Package store keeps threads in Postgres: their logs, who owns them, and all
// that is committed together with a log.
package store

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/spindle/spindle/internal/postgres"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

//go:embed migrations/*.sql
var migrations embed.FS

const (
	// attemptTimeout bounds one try at a statement that is tried until it works.
	attemptTimeout  = 30 * time.Second
	firstRetryDelay = 10 * time.Millisecond
	maxRetryDelay   = time.Second
)

// A Store is one orchestrator's view of the database. It is safe for concurrent use.
type Store struct {
	pool    *postgres.Pool
	queries *db.Queries
	logger  *slog.Logger
	// node names this process in leases and as a thread's owner.
	node    uuid.UUID
	address string
	lease   time.Duration
	lapsed  atomic.Bool
	// leaseConn belongs to the lease's keeper. It is nil until it is needed.
	leaseConn *pgx.Conn

	delay        delayGauge
	appends      chan *appendRequest
	factsWritten chan struct{}
	announced    chan struct{}
	posted       chan thread.Key
	watched      chan struct{}
	stop         context.CancelFunc
	workers      sync.WaitGroup
}

// Open migrates the schema and takes a lease, which is renewed until Close.
// Other nodes may take this one's threads once it has gone unrenewed for `lease`.
// Until then they send its threads' requests to `address`.
func Open(ctx context.Context, url, address string, lease time.Duration, logger *slog.Logger) (*Store, error) {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return nil, err
	}
	pool, err := postgres.Open(ctx, url, "orchestrator", files)
	if err != nil {
		return nil, err
	}
	s := &Store{
		pool: pool, queries: db.New(pool), logger: logger, node: uuid.New(), address: address, lease: lease,
		appends: make(chan *appendRequest), factsWritten: make(chan struct{}, 1), announced: make(chan struct{}, 1),
		posted: make(chan thread.Key, postedBacklog), watched: make(chan struct{}, 1),
	}
	if err := s.renewLease(ctx, attemptTimeout); err != nil {
		pool.Close()
		return nil, err
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.workers.Go(func() { s.keepLease(ctx) })
	for range committers {
		s.workers.Go(func() { s.commitGroups(ctx) })
	}
	return s, nil
}

// Close gives up the lease, which frees this node's threads at once. Nothing may be using the store.
func (s *Store) Close() {
	s.stop()
	s.workers.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), s.lease)
	defer cancel()
	if err := s.queries.ResignLease(ctx, s.node); err != nil {
		s.logger.Warn("could not give up the lease, so it will lapse", "error", err)
	}
	s.hangUp(ctx)
	s.pool.Close()
}

// inTransaction holds each :exec query back, and so its error, as postgres.Transaction says.
func (s *Store) inTransaction(ctx context.Context, work func(*db.Queries) error) error {
	return s.pool.Transact(ctx, func(tx *postgres.Transaction) error { return work(db.New(tx)) })
}

// persist repeats an idempotent operation through an outage, until it has an answer or ctx ends.
func (s *Store) persist(ctx context.Context, operation string, try func(context.Context) error) error {
	for delay := firstRetryDelay; ; delay = min(2*delay, maxRetryDelay) {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		err := try(attempt)
		cancel()
		if err == nil {
			return nil
		}
		// The driver says only that ctx has ended. Callers act on why.
		if ctx.Err() == nil && !IsTransient(err) && !lostRaceForBlob(err) {
			return fmt.Errorf("%s: %w", operation, err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%s: %w", operation, context.Cause(ctx))
		case <-time.After(delay):
			s.logger.Debug("retrying", "operation", operation, "error", err)
		}
	}
}

// IsTransient reports whether an error says that Postgres is out of reach or
// overwhelmed, and nothing against the statement.
func IsTransient(err error) bool {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		// Connection, rollback, resources, operator intervention, I/O; a primary turned standby; or a transaction left idle.
		return slices.Contains([]string{"08", "40", "53", "57", "58"}, pgErr.Code[:2]) || pgErr.Code == "25006" || pgErr.Code == "25P03"
	}
	_, isConnect := errors.AsType[*pgconn.ConnectError](err)
	_, isNetwork := errors.AsType[net.Error](err)
	return isConnect || isNetwork || pgconn.SafeToRetry(err) ||
		errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) || errors.Is(err, pgconn.ErrConnClosed)
}

// violates reports whether err is Postgres refusing to break a constraint.
func violates(err error, constraint string) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && pgErr.ConstraintName == constraint
}

// wrap names the operation that failed, if it did.
func wrap(operation string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", operation, err)
}
