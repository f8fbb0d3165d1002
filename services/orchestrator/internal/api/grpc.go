package api

import (
	"context"
	"fmt"
	"slices"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/internal/rpc"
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

// makeServers makes two. The public one forwards a request whose thread is
// loaded elsewhere. The cluster's takes such requests, and passes none on.
func (s *server) makeServers(serving context.Context) {
	s.grpc = grpc.NewServer(slices.Concat(rpc.ServerTuning(), []grpc.ServerOption{countCalls(s.Metrics)},
		s.serverOptions(grpcGate{server: s}), []grpc.ServerOption{grpc.ChainUnaryInterceptor(s.forwarder.intercept)})...)
	s.cluster = s.Mesh.NewServer(s.serverOptions(grpcGate{server: s, ofCluster: true})...)
	s.registerServices(serving)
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

// countCalls counts the unary ones by their outcome. It must be the outermost interceptor.
func countCalls(into prometheus.Registerer) grpc.ServerOption {
	calls := promauto.With(into).NewCounterVec(prometheus.CounterOpts{Name: "spindle_api_calls_total", Help: "Calls of the public API, other than streams."}, []string{"code"})
	for code := range codes.Unauthenticated + 1 { // A rate needs a series before its first call.
		calls.WithLabelValues(code.String())
	}
	return grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		response, err := next(ctx, request)
		calls.WithLabelValues(status.Code(err).String()).Inc()
		return response, err
	})
}
