// Package postgres opens a service's database and keeps its schema current.
package postgres

import (
	"context"
	"fmt"
	"hash/crc32"
	"io/fs"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
	pgxuuid "github.com/vgarvardt/pgx-google-uuid/v5"
)

const connectTimeout = 10 * time.Second

// Open connects to Postgres and applies the goose migrations at the root of
// migrations. Each service has a schema of its own, which its first migration
// creates and its queries name. Several processes may call Open at once.
func Open(ctx context.Context, url, schema string, migrations fs.FS) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf("read the Postgres URL: %w", err)
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = connectTimeout
	}
	if err := migrate(ctx, config.ConnConfig, schema, migrations); err != nil {
		return nil, fmt.Errorf("prepare schema %s in Postgres: %w", schema, err)
	}
	config.AfterConnect = func(_ context.Context, conn *pgx.Conn) error {
		pgxuuid.Register(conn.TypeMap()) // Otherwise each UUID is encoded by trial and error, through text.
		return nil
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("connect to Postgres: %w", err)
	}
	return pool, nil
}

func migrate(ctx context.Context, config *pgx.ConnConfig, schema string, migrations fs.FS) error {
	db := stdlib.OpenDB(*config)
	defer db.Close()
	// Each schema has its own lock, since whoever finds one taken sleeps for a second.
	table := "spindle_" + schema + "_migrations"
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockID(int64(crc32.ChecksumIEEE([]byte(table)))), lock.WithLockTimeout(1, 300))
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, db, migrations,
		goose.WithTableName(table),
		goose.WithSessionLocker(locker),
		goose.WithDisableGlobalRegistry(true),
	)
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}
