// Package natstest runs a real NATS server with JetStream for a test, on loopback.
package natstest

import (
	"crypto/tls"
	"net"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const startTimeout = 30 * time.Second

// Start runs a server until the test ends, and returns its URL.
func Start(tb testing.TB) (url string) {
	tb.Helper()
	return NewServer(tb).URL
}

// A Server can be stopped and started again, from the test's own goroutine.
type Server struct {
	URL string

	tb      testing.TB
	port    int
	store   string
	running *server.Server
	tls     *tls.Config
}

// NewServer is Start for a test that needs an outage.
func NewServer(tb testing.TB) *Server {
	tb.Helper()
	return NewTLSServer(tb, nil)
}

// NewTLSServer is NewServer for a test that needs TLS.
func NewTLSServer(tb testing.TB, config *tls.Config) *Server {
	tb.Helper()
	s := &Server{tb: tb, tls: config, port: server.RANDOM_PORT, store: tb.TempDir()}
	tb.Cleanup(s.Stop)
	s.Restart()
	return s
}

// Stop returns once the server is down. It may be down already.
func (s *Server) Stop() {
	if s.running != nil {
		s.running.Shutdown()
		s.running.WaitForShutdown()
		s.running = nil
	}
}

// Restart stops the server if it is up, and starts it on the same port and store.
func (s *Server) Restart() {
	s.tb.Helper()
	s.Stop()
	running, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: s.port, JetStream: true, StoreDir: s.store, NoLog: true, NoSigs: true, TLSConfig: s.tls,
	})
	if err != nil {
		s.tb.Fatalf("configure NATS: %v", err)
	}
	s.running = running
	running.Start()
	if !running.ReadyForConnections(startTimeout) {
		s.tb.Fatalf("NATS did not start on port %d", s.port)
	}
	s.port, s.URL = running.Addr().(*net.TCPAddr).Port, running.ClientURL()
}
