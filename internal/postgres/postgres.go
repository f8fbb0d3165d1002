// Package postgres opens a service's database and keeps its schema current. It
// keeps no state in a session, so a pooler in transaction mode may stand between.
package postgres

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	pgxuuid "github.com/vgarvardt/pgx-google-uuid/v5"
)

const connectTimeout = 5 * time.Second

// A Pool is a service's connections.
type Pool struct {
	*pgxpool.Pool
	single  *pgx.ConnConfig
	sockets sync.Map
}

// Open connects to Postgres and applies the migrations at the root of
// migrations. Each service has a schema of its own, which its first migration
// creates and its queries name. Several processes may call Open at once.
func Open(ctx context.Context, url, schema string, migrations fs.FS) (*Pool, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf("read the Postgres URL: %w", err)
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = connectTimeout
	}
	if err := prepare(ctx, config.ConnConfig, schema, migrations); err != nil {
		return nil, fmt.Errorf("prepare schema %s in Postgres: %w", schema, err)
	}
	p := &Pool{single: config.ConnConfig.Copy()}
	config.ConnConfig.DialFunc = p.dial
	config.AfterConnect = func(_ context.Context, conn *pgx.Conn) error {
		pgxuuid.Register(conn.TypeMap()) // Otherwise each UUID is encoded by trial and error, through text.
		return nil
	}
	if p.Pool, err = pgxpool.NewWithConfig(ctx, config); err != nil {
		return nil, fmt.Errorf("connect to Postgres: %w", err)
	}
	return p, nil
}

// prepare migrates, and gives up named statements if they would be left behind in a pooler's sessions.
func prepare(ctx context.Context, config *pgx.ConnConfig, schema string, migrations fs.FS) error {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var backend uint32
	if err := conn.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeExec).Scan(&backend); err != nil {
		return err
	}
	// A pooler greets a client with a process id of its own invention.
	if backend != conn.PgConn().PID() && config.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	return migrate(ctx, conn, schema, migrations)
}

// Connect returns a connection outside the pool, for work that must not queue behind the rest.
func (p *Pool) Connect(ctx context.Context) (*pgx.Conn, error) {
	return pgx.ConnectConfig(ctx, p.single)
}

// Sever fails all that is under way, and starts afresh. After a failover, the old
// connections may lead nowhere, and would otherwise be given up one timeout at a time.
func (p *Pool) Sever() {
	for open := range p.sockets.Range {
		open.(*socket).Close()
	}
	p.Reset()
}

func (p *Pool) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := p.single.DialFunc(ctx, network, address)
	if err != nil {
		return nil, err
	}
	open := &socket{Conn: conn, pool: p}
	p.sockets.Store(open, nil)
	return open, nil
}

type socket struct {
	net.Conn
	pool *Pool
}

func (s *socket) Close() error {
	s.pool.sockets.Delete(s)
	return s.Conn.Close()
}
