package loopback

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/spindle/spindle/internal/localpg"
)

// A Postgres is a real server behind a TCP port, with the user and the database "spindle". It lasts as
// long as its test. Its methods are not for concurrent use.
type Postgres struct {
	// Address is HOST:PORT.
	Address string

	dir    string
	server *localpg.Server
	// socket is the path of the server's own, while it runs.
	socket atomic.Pointer[string]
}

// StartPostgres keeps the server's files in dir.
func StartPostgres(tb testing.TB, dir, address string) *Postgres {
	tb.Helper()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		tb.Fatal(err)
	}
	p := &Postgres{Address: listener.Addr().String(), dir: dir}
	var relays sync.WaitGroup
	tb.Cleanup(func() {
		listener.Close()
		if err := p.Stop(); err != nil {
			tb.Error(err)
		}
		relays.Wait()
	})
	if err := p.Start(tb.Context()); err != nil {
		tb.Fatal(err)
	}
	relays.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			relays.Go(func() { p.relay(conn) })
		}
	})
	conn, err := pgx.Connect(tb.Context(), p.server.URL("postgres"))
	if err == nil {
		defer conn.Close(tb.Context())
		_, err = conn.Exec(tb.Context(), "CREATE DATABASE spindle")
	}
	if err != nil {
		tb.Fatal(err)
	}
	return p
}

// PostgresURL is that of the database, at the server's address or at a proxy's.
func PostgresURL(address string) string {
	return "postgres://spindle@" + address + "/spindle?sslmode=disable"
}

// Start starts a server that is down.
func (p *Postgres) Start(ctx context.Context) (err error) {
	if p.server, err = localpg.Start(ctx, p.dir); err != nil {
		return err
	}
	config, err := pgx.ParseConfig(p.server.URL("postgres"))
	if err == nil {
		p.socket.Store(new(filepath.Join(config.Host, ".s.PGSQL.5432")))
	}
	return err
}

// Stop shuts the server down cleanly, unless it is down.
func (p *Postgres) Stop() error {
	if p.socket.Swap(nil) == nil {
		return nil
	}
	return p.server.Stop()
}

// Crash ends the server at once, so that its next start replays the WAL.
func (p *Postgres) Crash() error {
	lock, err := os.ReadFile(filepath.Join(p.dir, "data", "postmaster.pid"))
	if err != nil {
		return err
	}
	line, _, _ := strings.Cut(string(lock), "\n")
	pid, err := strconv.Atoi(line)
	if err != nil {
		return err
	}
	if err := syscall.Kill(pid, syscall.SIGQUIT); err != nil {
		return err
	}
	<-p.server.Exited()
	return p.Stop()
}

func (p *Postgres) relay(client net.Conn) {
	defer client.Close()
	socket := p.socket.Load()
	if socket == nil {
		return
	}
	server, err := net.Dial("unix", *socket)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}
