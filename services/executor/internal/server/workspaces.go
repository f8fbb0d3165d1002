package server

import (
	"context"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
)

func (s *service) CheckPermissions(_ context.Context, request *executorv1.CheckPermissionsRequest) (*executorv1.CheckPermissionsResponse, error) {
	files, err := s.Replicas.Files(request.GetTenantId(), request.GetWorkspace())
	if err == nil {
		_, err = s.Workspaces.For(request.GetAllowance()).View(files, request.GetWorkspace(), request.GetPermissions())
	}
	return &executorv1.CheckPermissionsResponse{}, toStatus(err)
}

func (s *service) DeleteWorkspace(ctx context.Context, request *executorv1.DeleteWorkspaceRequest) (*executorv1.DeleteWorkspaceResponse, error) {
	err := s.Replicas.Delete(ctx, request.GetTenantId(), request.GetWorkspaceId(), request.GetBelowGeneration())
	return &executorv1.DeleteWorkspaceResponse{}, toStatus(err)
}

func (s *service) TakeCheckpoint(ctx context.Context, request *executorv1.TakeCheckpointRequest) (*executorv1.TakeCheckpointResponse, error) {
	return &executorv1.TakeCheckpointResponse{}, toStatus(s.Threads.TakeCheckpoint(ctx, request.GetScope(), request.GetCheckpointId()))
}

func (s *service) AwaitCheckpoint(ctx context.Context, request *executorv1.AwaitCheckpointRequest) (*executorv1.AwaitCheckpointResponse, error) {
	response, err := s.Replicas.Await(ctx, request)
	return response, toStatus(err)
}

func (s *service) FindCheckpoints(ctx context.Context, request *executorv1.FindCheckpointsRequest) (*executorv1.FindCheckpointsResponse, error) {
	whole, err := s.Replicas.Find(ctx, request)
	return &executorv1.FindCheckpointsResponse{Whole: whole}, toStatus(err)
}

func (s *service) PruneCheckpoints(ctx context.Context, request *executorv1.PruneCheckpointsRequest) (*executorv1.PruneCheckpointsResponse, error) {
	return &executorv1.PruneCheckpointsResponse{}, toStatus(s.Replicas.Prune(ctx, request))
}

func (s *service) HandOver(ctx context.Context, request *executorv1.HandOverRequest) (*executorv1.HandOverResponse, error) {
	final, err := s.Replicas.HandOver(ctx, request.GetTenantId(), request.GetWorkspace())
	return &executorv1.HandOverResponse{Checkpoint: final}, toStatus(err)
}
