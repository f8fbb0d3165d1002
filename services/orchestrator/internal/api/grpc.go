package api

import (
	"context"
	"fmt"
	"slices"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/spindle/spindle/internal/rpc"
	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	healthPrefix  = "/grpc.health.v1.Health/"
	clusterPrefix = "/spindle.cluster."
)

// serverOptions lists the interceptors, outermost first: every error becomes a
// status, a panic becomes an error, and no handler sees a stranger or an invalid request.
func (s *server) serverOptions(gate grpcGate) []grpc.ServerOption {
	recovered := recovery.WithRecoveryHandler(func(cause any) error { return fmt.Errorf("panic: %v", cause) })
	return []grpc.ServerOption{
		grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.ChainUnaryInterceptor(s.unaryStatus, recovery.UnaryServerInterceptor(recovered), gate.unary),
		grpc.ChainStreamInterceptor(s.streamStatus, recovery.StreamServerInterceptor(recovered), gate.stream),
	}
}

// registerServices makes two servers. The public one forwards a request whose thread is
// loaded elsewhere. The cluster's takes such requests, and passes none on.
func (s *server) registerServices(serving context.Context) {
	s.grpc = grpc.NewServer(slices.Concat(rpc.ServerTuning(), []grpc.ServerOption{countCalls(s.Metrics)},
		s.serverOptions(grpcGate{server: s}), []grpc.ServerOption{grpc.ChainUnaryInterceptor(s.forwarder.intercept)})...)
	s.cluster = s.Mesh.NewServer(s.serverOptions(grpcGate{server: s, ofCluster: true})...)
	receipts := &receipts{store: s.Store}
	s.threads = &threadService{Config: s.Config, receipts: receipts}
	for _, server := range []*grpc.Server{s.grpc, s.cluster} {
		spindlev1.RegisterThreadServiceServer(server, s.threads)
		spindlev1.RegisterSecretServiceServer(server, &secretService{Config: s.Config})
		spindlev1.RegisterHookServiceServer(server, &hookService{Config: s.Config})
		spindlev1.RegisterMcpServiceServer(server, &mcpService{Config: s.Config, receipts: receipts})
		spindlev1.RegisterSkillServiceServer(server, &skillService{Config: s.Config})
		spindlev1.RegisterEnvironmentServiceServer(server, &environmentService{Config: s.Config, receipts: receipts})
	}
	clusterv1.RegisterClusterServiceServer(s.cluster, &clusterService{Config: s.Config, serving: serving})
	clusterv1.RegisterShareServiceServer(s.cluster, &shareService{shares: s.Shares, serving: serving})
	spindlev1.RegisterPluginServiceServer(s.grpc, &pluginService{Config: s.Config})
	spindlev1.RegisterMemoryServiceServer(s.grpc, &memoryService{Config: s.Config})
	spindlev1.RegisterUsageServiceServer(s.grpc, &usageService{Config: s.Config})
	spindlev1.RegisterMemberServiceServer(s.grpc, &memberService{Config: s.Config, receipts: receipts})
	spindlev1.RegisterStuckTurnServiceServer(s.grpc, &stuckTurnService{Config: s.Config})
	spindlev1.RegisterStatsServiceServer(s.grpc, &statsService{Config: s.Config})
	agents := &agentService{Config: s.Config, receipts: receipts}
	spindlev1.RegisterAgentServiceServer(s.grpc, agents)
	spindlev1.RegisterConfigurationServiceServer(s.grpc, agents)
	spindlev1.RegisterModelServiceServer(s.grpc, &modelService{Config: s.Config})
	spindlev1.RegisterFactServiceServer(s.grpc, &factService{metadata: s.Metadata})
	keys := &keyService{Config: s.Config, receipts: receipts}
	spindlev1.RegisterKeyServiceServer(s.grpc, keys)
	spindlev1.RegisterIdentityServiceServer(s.grpc, keys)
	spindlev1.RegisterTenantServiceServer(s.grpc, &tenantService{Config: s.Config, receipts: receipts})
	spindlev1.RegisterIssuerServiceServer(s.grpc, &issuerService{Config: s.Config, receipts: receipts})
	spindlev1.RegisterWebhookServiceServer(s.grpc, &webhookService{Config: s.Config})
	spindlev1.RegisterAuditServiceServer(s.grpc, &auditService{Config: s.Config})
	healthy := health.NewServer()
	for service := range s.grpc.GetServiceInfo() {
		healthy.SetServingStatus(service, grpc_health_v1.HealthCheckResponse_SERVING)
	}
	grpc_health_v1.RegisterHealthServer(s.grpc, healthy)
	reflection.Register(s.grpc)
	s.methods = declaredMethods(s.grpc)
}

func (s *server) unaryStatus(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	response, err := next(ctx, request)
	return response, toStatus(ctx, s.Logger, err).Err()
}

func (s *server) streamStatus(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	return toStatus(stream.Context(), s.Logger, next(service, stream)).Err()
}
