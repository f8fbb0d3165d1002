package api

import (
	"context"
	"fmt"
	"strings"

	grpcauth "github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/auth"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"

	"github.com/spindle/spindle/internal/rpc"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
)

// healthPrefix starts the only methods that need no key.
const healthPrefix = "/grpc.health.v1.Health/"

// registerServices lists the interceptors, outermost first: every error becomes a
// status, a panic becomes an error, and no handler sees a stranger or an invalid
// request, and one whose thread is loaded elsewhere goes there.
func (s *server) registerServices() {
	recovered := recovery.WithRecoveryHandler(func(cause any) error { return fmt.Errorf("panic: %v", cause) })
	s.grpc = grpc.NewServer(append(rpc.ServerTuning(),
		grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.ChainUnaryInterceptor(s.unaryStatus, recovery.UnaryServerInterceptor(recovered), grpcauth.UnaryServerInterceptor(s.identify),
			unaryValidation, s.forwarder.intercept),
		grpc.ChainStreamInterceptor(s.streamStatus, recovery.StreamServerInterceptor(recovered), grpcauth.StreamServerInterceptor(s.identify)),
	)...)
	receipts := &receipts{store: s.Store}
	s.threads = &threadService{Config: s.Config, receipts: receipts}
	spindlev1.RegisterThreadServiceServer(s.grpc, s.threads)
	spindlev1.RegisterEnvironmentServiceServer(s.grpc, &environmentService{Config: s.Config, receipts: receipts})
	spindlev1.RegisterModelServiceServer(s.grpc, &modelService{Config: s.Config})
	spindlev1.RegisterFactServiceServer(s.grpc, &factService{metadata: s.Metadata})
	healthy := health.NewServer()
	for service := range s.grpc.GetServiceInfo() {
		healthy.SetServingStatus(service, grpc_health_v1.HealthCheckResponse_SERVING)
	}
	grpc_health_v1.RegisterHealthServer(s.grpc, healthy)
	reflection.Register(s.grpc)
}

func (s *server) identify(ctx context.Context) (context.Context, error) {
	if method, _ := grpc.Method(ctx); strings.HasPrefix(method, healthPrefix) {
		return ctx, nil
	}
	principal, err := s.keys.Authenticate(ctx, strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ","))
	return auth.NewContext(ctx, principal), err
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
