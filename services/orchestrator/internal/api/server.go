package api

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/vanguard"
	"connectrpc.com/vanguard/vanguardgrpc"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/protobuf/encoding/protojson"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

const (
	// maxRequestBytes has room for the largest upload, in base64.
	maxRequestBytes   = 352 << 20
	readHeaderTimeout = 10 * time.Second
	idleTimeout       = 5 * time.Minute
	pingAfter         = 30 * time.Second
	stopGrace         = 2 * time.Second
)

// jsonOutput keeps the protos' field names, and shows a zero rather than leave it out.
var jsonOutput = protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}

type server struct {
	*Config
	keys    *auth.Keys
	threads *threadService
	grpc    *grpc.Server
}

// Serve answers on a listener until ctx ends. Streams and waits then end as
// UNAVAILABLE, which tells clients to take them up again.
func Serve(ctx context.Context, listener net.Listener, config Config) error {
	s := &server{Config: &config, keys: auth.NewKeys(config.Metadata)}
	s.registerServices()
	defer s.grpc.Stop()
	handler, err := s.routes()
	if err != nil {
		return err
	}
	requests, endRequests := context.WithCancelCause(context.WithoutCancel(ctx))
	defer endRequests(nil)
	web := &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return requests },
		Protocols:         new(http.Protocols),
		HTTP2:             &http.HTTP2Config{SendPingTimeout: pingAfter, WriteByteTimeout: writeTimeout, MaxConcurrentStreams: 10_000},
		ReadHeaderTimeout: readHeaderTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(config.Logger.Handler(), slog.LevelDebug),
	}
	web.Protocols.SetHTTP1(true)
	web.Protocols.SetUnencryptedHTTP2(true)

	served := make(chan error, 1)
	go func() { served <- web.Serve(listener) }()
	select {
	case err := <-served:
		return errors.Join(fmt.Errorf("serve the API: %w", err), web.Close())
	case <-ctx.Done():
	}
	endRequests(fault.New(fault.KindUnavailable, "this orchestrator is shutting down: try again"))
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
	defer cancel()
	_ = web.Shutdown(grace) // Whoever is still connected after that is cut off.
	<-served
	return web.Close()
}

// registerServices lists the interceptors, outermost first: every error becomes
// a status, a panic becomes an error, and no handler sees an invalid request.
func (s *server) registerServices() {
	recovered := recovery.WithRecoveryHandler(func(cause any) error { return fmt.Errorf("panic: %v", cause) })
	s.grpc = grpc.NewServer(
		grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.WaitForHandlers(true),
		grpc.ChainUnaryInterceptor(s.unaryStatus, recovery.UnaryServerInterceptor(recovered), unaryValidation),
		grpc.ChainStreamInterceptor(s.streamStatus, recovery.StreamServerInterceptor(recovered)),
	)
	receipts := &receipts{store: s.Store}
	s.threads = &threadService{Config: s.Config, receipts: receipts}
	spindlev1.RegisterThreadServiceServer(s.grpc, s.threads)
	spindlev1.RegisterEnvironmentServiceServer(s.grpc, &environmentService{Config: s.Config, receipts: receipts})
	spindlev1.RegisterFactServiceServer(s.grpc, &factService{metadata: s.Metadata})
	healthy := health.NewServer()
	for service := range s.grpc.GetServiceInfo() {
		healthy.SetServingStatus(service, grpc_health_v1.HealthCheckResponse_SERVING)
	}
	grpc_health_v1.RegisterHealthServer(s.grpc, healthy)
	reflection.Register(s.grpc)
}

func (s *server) unaryStatus(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	response, err := next(ctx, request)
	return response, toStatus(ctx, s.Logger, err).Err()
}

func (s *server) streamStatus(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	return toStatus(stream.Context(), s.Logger, next(service, stream)).Err()
}

func unaryValidation(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	if err := validate(request); err != nil {
		return nil, err
	}
	return next(ctx, request)
}

// routes puts all but the health checks behind a key, which is checked before any body is read.
func (s *server) routes() (http.Handler, error) {
	transcoder, err := vanguardgrpc.NewTranscoder(s.grpc,
		vanguard.WithCodec(func(vanguard.TypeResolver) vanguard.Codec { return &vanguard.JSONCodec{MarshalOptions: jsonOutput} }),
		vanguard.WithDefaultServiceOptions(vanguard.WithMaxMessageBufferBytes(maxRequestBytes)),
		vanguard.WithUnknownHandler(s.refuse(fault.New(fault.KindNotFound, "there is no such path: the API is under /v1/"))),
	)
	if err != nil {
		return nil, fmt.Errorf("map REST onto gRPC: %w", err)
	}
	rpc := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if contentType := r.Header.Get("Content-Type"); r.ProtoMajor == 2 && contentType == "application/grpc" {
			s.grpc.ServeHTTP(w, r)
			return
		}
		// JSON is all that REST takes, and curl -d calls it a form.
		if strings.HasPrefix(r.URL.Path, "/v1/") {
			r.Header.Set("Content-Type", "application/json")
		}
		transcoder.ServeHTTP(w, r)
	})
	mux := http.NewServeMux()
	mux.Handle("/grpc.health.v1.Health/", rpc)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.Handle("GET /metrics", s.authenticated(http.HandlerFunc(s.serveMetrics)))
	mux.Handle("GET /v1/threads/{thread_id}/events", s.authenticated(http.HandlerFunc(s.serveEvents)))
	mux.Handle("/", s.authenticated(rpc))
	return mux, nil
}

func (s *server) authenticated(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		principal, err := s.keys.Authenticate(r.Context(), r.Header.Get("Authorization"))
		if err != nil {
			s.refuse(err).ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(w, r.WithContext(auth.NewContext(r.Context(), principal)))
	})
}

func (s *server) refuse(err error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { writeStatus(w, r, toStatus(r.Context(), s.Logger, err)) })
}

func (s *server) serveMetrics(w http.ResponseWriter, r *http.Request) {
	if !auth.From(r.Context()).Operator {
		s.refuse(fault.New(fault.KindForbidden, "metrics need an operator's key")).ServeHTTP(w, r)
		return
	}
	s.Metrics.ServeHTTP(w, r)
}
