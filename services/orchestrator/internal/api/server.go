package api

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/spindle/spindle/internal/rpc"
	"github.com/spindle/spindle/services/orchestrator/internal/api/environments"
	"github.com/spindle/spindle/services/orchestrator/internal/audit"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

const (
	// maxRequestBytes has room for the largest upload, in base64.
	maxRequestBytes   = 352 << 20
	maxStreamsPerConn = 10_000
	readHeaderTimeout = 10 * time.Second
	idleTimeout       = 5 * time.Minute
	pingAfter         = 30 * time.Second
	stopGrace         = 2 * time.Second
	pipeBufferBytes   = 256 << 10
)

type server struct {
	*Config
	// methods has the public ones, by their full names.
	methods   map[string]audit.Method
	grpc      *grpc.Server
	cluster   *grpc.Server
	forwarder *forwarder
	intake    intake
	// environments also serves downloads over plain HTTP.
	environments environments.Service
}

// Serve answers clients on one listener, and the cluster on another, until ctx ends. Streams and waits then end as
// UNAVAILABLE, which tells clients to take them up again.
func Serve(ctx context.Context, listener, cluster net.Listener, config Config) error {
	s := &server{Config: &config, forwarder: &forwarder{siblings: config.Siblings, lease: config.Lease}}
	s.makeServers(ctx)
	var serving sync.WaitGroup
	defer serving.Wait()
	defer s.grpc.Stop()

	// A front end gets the same server, with the same checks, through a pipe in memory.
	pipe := bufconn.Listen(pipeBufferBytes)
	serving.Go(func() { _ = s.grpc.Serve(pipe) }) // It ends only when it is stopped.
	local, err := grpc.NewClient("passthrough:///spindle", append(rpc.ClientTuning(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return pipe.DialContext(ctx) }))...)
	if err != nil {
		return fmt.Errorf("connect the front end: %w", err)
	}
	defer local.Close()
	handler, err := s.routes(local)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return rpc.Serve(ctx, s.cluster, cluster) })
	group.Go(func() error { return s.serveHTTP(ctx, listener, handler) })
	return group.Wait()
}

func (s *server) serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler) error {
	requests, endRequests := context.WithCancelCause(context.WithoutCancel(ctx))
	defer endRequests(nil)
	web := &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return requests },
		TLSConfig:         s.TLS,
		Protocols:         new(http.Protocols),
		HTTP2:             &http.HTTP2Config{SendPingTimeout: pingAfter, WriteByteTimeout: writeTimeout, MaxConcurrentStreams: maxStreamsPerConn},
		ReadHeaderTimeout: readHeaderTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(s.Logger.Handler(), slog.LevelDebug),
	}
	web.Protocols.SetHTTP1(true)
	web.Protocols.SetHTTP2(true)
	web.Protocols.SetUnencryptedHTTP2(true)

	served := make(chan error, 1)
	go func() {
		if s.TLS != nil {
			served <- web.ServeTLS(listener, "", "")
		} else {
			served <- web.Serve(listener)
		}
	}()
	select {
	case err := <-served:
		return errors.Join(fmt.Errorf("serve the API: %w", err), web.Close())
	case <-ctx.Done():
	}
	endRequests(fault.ErrShuttingDown)
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
	defer cancel()
	_ = web.Shutdown(grace) // Whoever is still connected after that is cut off.
	if err := <-served; !errors.Is(err, http.ErrServerClosed) {
		return errors.Join(err, web.Close())
	}
	return web.Close()
}
