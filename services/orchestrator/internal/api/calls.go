package api

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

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
