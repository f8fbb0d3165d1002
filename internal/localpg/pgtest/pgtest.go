// Package pgtest gives each test a database of its own in a real Postgres.
package pgtest

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/spindle/spindle/internal/localpg"
)

var (
	server    *localpg.Server
	databases atomic.Int64
)

// Run starts the package's server, runs its tests and returns their exit code.
// Call it from TestMain.
func Run(m *testing.M) int {
	dir, err := os.MkdirTemp("", "pgtest")
	if err != nil {
		return report(err)
	}
	defer os.RemoveAll(dir)
	if server, err = localpg.StartDisposable(context.Background(), dir); err != nil {
		return report(err)
	}
	code := m.Run()
	if err := server.Stop(); err != nil {
		return report(err)
	}
	return code
}

func report(err error) int {
	fmt.Fprintln(os.Stderr, "pgtest:", err)
	return 1
}

// NewDatabase creates an empty database and returns its URL.
func NewDatabase(tb testing.TB) string {
	tb.Helper()
	name := fmt.Sprintf("test_%d", databases.Add(1))
	conn, err := pgx.Connect(tb.Context(), server.URL("postgres"))
	if err != nil {
		tb.Fatal(err)
	}
	defer conn.Close(tb.Context())
	if _, err := conn.Exec(tb.Context(), "CREATE DATABASE "+name); err != nil {
		tb.Fatal(err)
	}
	return server.URL(name)
}
