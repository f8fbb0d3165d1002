package api

import (
	"context"
	"fmt"
	"slices"
	"strings"

	grpcauth "github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/auth"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"

	"github.com/spindle/spindle/internal/rpc"
	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
)

// These start the only methods that need no key. The cluster's are on its own port, behind the service token.
const (
	healthPrefix  = "/grpc.health.v1.Health/"
	clusterPrefix = "/spindle.cluster."
)

// serverOptions lists the interceptors, outermost first: every error becomes a
// status, a panic becomes an error, and no handler sees a stranger or an invalid request.
func (s *server) serverOptions() []grpc.ServerOption {
	recovered := recovery.WithRecoveryHandler(func(cause any) error { return fmt.Errorf("panic: %v", cause) })
	return []grpc.ServerOption{
		grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.ChainUnaryInterceptor(s.unaryStatus, recovery.UnaryServerInterceptor(recovered), grpcauth.UnaryServerInterceptor(s.identify), unaryValidation),
		grpc.ChainStreamInterceptor(s.streamStatus, recovery.StreamServerInterceptor(recovered), grpcauth.StreamServerInterceptor(s.identify)),
	}
}

// registerServices makes two servers. The public one forwards a request whose thread is
// loaded elsewhere. The cluster's takes such requests, and passes none on.
func (s *server) registerServices(serving context.Context) {
	s.grpc = grpc.NewServer(slices.Concat(rpc.ServerTuning(), s.serverOptions(), []grpc.ServerOption{grpc.ChainUnaryInterceptor(s.forwarder.intercept)})...)
	s.cluster = s.Mesh.NewServer(s.serverOptions()...)
	receipts := &receipts{store: s.Store}
	s.threads = &threadService{Config: s.Config, receipts: receipts}
	for _, server := range []*grpc.Server{s.grpc, s.cluster} {
		spindlev1.RegisterThreadServiceServer(server, s.threads)
		spindlev1.RegisterSkillServiceServer(server, &skillService{Config: s.Config})
		spindlev1.RegisterEnvironmentServiceServer(server, &environmentService{Config: s.Config, receipts: receipts})
	}
	clusterv1.RegisterClusterServiceServer(s.cluster, &clusterService{Config: s.Config, serving: serving})
	spindlev1.RegisterMemberServiceServer(s.grpc, &memberService{roster: s.Roster})
	agents := &agentService{Config: s.Config, receipts: receipts}
	spindlev1.RegisterAgentServiceServer(s.grpc, agents)
	spindlev1.RegisterConfigurationServiceServer(s.grpc, agents)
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
	if method, _ := grpc.Method(ctx); strings.HasPrefix(method, healthPrefix) || strings.HasPrefix(method, clusterPrefix) {
		return ctx, nil
	}
	principal, err := s.keys.Authenticate(ctx, strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ","))
	if err == nil {
		s.Tenants.Meet(ctx, principal.Tenant)
	}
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
