package server

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

// healthOptions make a server report SERVING only while it takes work. A watch could not tell, and is refused.
func healthOptions(takesWork func() bool) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, call *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			if call.FullMethod == grpc_health_v1.Health_Check_FullMethodName && !takesWork() {
				return &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_NOT_SERVING}, nil
			}
			return handle(ctx, request)
		}),
		grpc.ChainStreamInterceptor(func(server any, stream grpc.ServerStream, call *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			if call.FullMethod == grpc_health_v1.Health_Watch_FullMethodName {
				return status.Error(codes.Unimplemented, "an executor's health cannot be watched: call Check")
			}
			return handle(server, stream)
		}),
	}
}
