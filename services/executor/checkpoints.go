package executor

import (
	"context"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
)

func (s *service) TakeCheckpoint(ctx context.Context, request *executorv1.TakeCheckpointRequest) (*executorv1.TakeCheckpointResponse, error) {
	return &executorv1.TakeCheckpointResponse{}, toStatus(s.threads.TakeCheckpoint(ctx, request.GetScope(), request.GetCheckpointId()))
}

func (s *service) AwaitCheckpoint(ctx context.Context, request *executorv1.AwaitCheckpointRequest) (*executorv1.AwaitCheckpointResponse, error) {
	response, err := s.replicas.Await(ctx, request)
	return response, toStatus(err)
}

func (s *service) FindCheckpoints(ctx context.Context, request *executorv1.FindCheckpointsRequest) (*executorv1.FindCheckpointsResponse, error) {
	whole, err := s.replicas.Find(ctx, request)
	return &executorv1.FindCheckpointsResponse{Whole: whole}, toStatus(err)
}

func (s *service) PruneCheckpoints(ctx context.Context, request *executorv1.PruneCheckpointsRequest) (*executorv1.PruneCheckpointsResponse, error) {
	return &executorv1.PruneCheckpointsResponse{}, toStatus(s.replicas.Prune(ctx, request))
}

func (s *service) HandOver(ctx context.Context, request *executorv1.HandOverRequest) (*executorv1.HandOverResponse, error) {
	final, err := s.replicas.HandOver(ctx, request.GetTenantId(), request.GetWorkspace())
	return &executorv1.HandOverResponse{Checkpoint: final}, toStatus(err)
}
