// Package rpc connects Spindle's services to each other: one way to listen,
// to dial, to authenticate and to stop.
package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"runtime"
	"strings"
	"syscall"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/stats"
)

const (
	// MaxMessageBytes bounds one message between services.
	MaxMessageBytes = 128 << 20

	// Fixed windows spare every exchange the pings that estimate bandwidth.
	streamWindow = 1 << 20
	connWindow   = 16 << 20

	pingInterval = 10 * time.Second
	stopGrace    = 2 * time.Second
	// predecessorGrace is how long a process that was just killed may take to let go of its port.
	predecessorGrace = time.Second
)

// A Mesh is what the services of one cluster share in order to call each other.
type Mesh struct {
	// Token is the secret that every call between services must carry.
	Token string
	// TLS, if set, comes from Mutual, and is required of every connection between services.
	TLS *tls.Config
	// Tracing records this service's spans. Nil turns tracing off.
	Tracing trace.TracerProvider
	// Pipes, if set, are the only way to the other services.
	Pipes Pipes
}

// NewServer returns a server that refuses calls without the mesh's token,
// except for health checks. An empty token lets nobody in.
func (m Mesh) NewServer(more ...grpc.ServerOption) *grpc.Server {
	return m.NewMemberServer("", more...)
}

// NewMemberServer is NewServer for a sampler or an executor. It also refuses calls
// that are meant for another member, which may have had its address before.
func (m Mesh) NewMemberServer(id string, more ...grpc.ServerOption) *grpc.Server {
	options := append(ServerTuning(),
		grpc.MaxRecvMsgSize(MaxMessageBytes),
		grpc.Creds(m.transport()),
		grpc.InTapHandle(pass{token: m.Token, member: id}.admit),
	)
	if m.Tracing != nil {
		options = append(options, grpc.StatsHandler(discreet{otelgrpc.NewServerHandler(m.traceOptions()...)}))
	}
	server := grpc.NewServer(append(options, more...)...)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	return server
}

// ServerTuning returns the transport settings of every gRPC server in Spindle.
func ServerTuning() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connWindow),
		// Long-lived workers keep their grown stacks from one call to the next.
		grpc.NumStreamWorkers(uint32(8 * runtime.GOMAXPROCS(0))),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingInterval / 2, PermitWithoutStream: true}),
		grpc.WaitForHandlers(true),
	}
}

// ClientTuning returns the transport settings of every connection within a cluster.
func ClientTuning() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithNoProxy(),
		grpc.WithDisableServiceConfig(),
		grpc.WithStaticStreamWindowSize(streamWindow),
		grpc.WithStaticConnWindowSize(connWindow),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessageBytes)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingInterval, Timeout: pingInterval}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 5 * time.Second,
		}),
	}
}

func (m Mesh) traceOptions() []otelgrpc.Option {
	return []otelgrpc.Option{
		otelgrpc.WithTracerProvider(m.Tracing),
		otelgrpc.WithPropagators(propagation.TraceContext{}),
		// The cluster's own heartbeats would bury the turns.
		otelgrpc.WithFilter(func(call *stats.RPCTagInfo) bool {
			return !strings.HasPrefix(call.FullMethodName, healthPrefix) && !strings.HasPrefix(call.FullMethodName, "/spindle.cluster.")
		}),
	}
}

// Listen opens the TCP port that --listen names.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	return ListenFor(ctx, "--listen", address)
}

// ListenFor opens the TCP port that a flag names, and says what to do if it cannot.
func ListenFor(ctx context.Context, flag, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	for began := time.Now(); errors.Is(err, syscall.EADDRINUSE) && time.Since(began) < predecessorGrace; {
		time.Sleep(predecessorGrace / 20)
		listener, err = new(net.ListenConfig).Listen(ctx, "tcp", address)
	}
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%s is already in use: stop what is listening there, or choose another address with %s", address, flag)
	case err != nil:
		return nil, fmt.Errorf("%w: give %s an address of this machine, as HOST:PORT", err, flag)
	}
	return listener, nil
}

// Serve runs a server until ctx ends, gives its calls a moment to finish, and
// returns once all its handlers have.
func Serve(ctx context.Context, server *grpc.Server, listener net.Listener) error {
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	select {
	case err := <-served:
		server.Stop()
		return fmt.Errorf("serve on %s: %w", listener.Addr(), err)
	case <-ctx.Done():
	}
	deadline := time.AfterFunc(stopGrace, server.Stop)
	defer deadline.Stop()
	server.GracefulStop()
	if err := <-served; !errors.Is(err, grpc.ErrServerStopped) { // As it is if ctx ended before it began.
		return err
	}
	return nil
}
