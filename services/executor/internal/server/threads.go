package server

import (
	"context"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
)

func (s *service) Attach(ctx context.Context, request *executorv1.AttachRequest) (*executorv1.AttachResponse, error) {
	response, err := s.Threads.Attach(ctx, request)
	return response, toStatus(err)
}

func (s *service) ReadFile(ctx context.Context, request *executorv1.ReadFileRequest) (*executorv1.ReadFileResponse, error) {
	data, err := s.Threads.ReadFile(ctx, request)
	return &executorv1.ReadFileResponse{Data: data}, toStatus(err)
}

func (s *service) ReadChain(ctx context.Context, request *executorv1.ReadChainRequest) (*executorv1.ReadChainResponse, error) {
	files, err := s.Threads.ReadChain(ctx, request)
	return &executorv1.ReadChainResponse{Files: files}, toStatus(err)
}

func (s *service) ReadProject(ctx context.Context, request *executorv1.ReadProjectRequest) (*executorv1.ReadProjectResponse, error) {
	response, err := s.Threads.ReadProject(ctx, request)
	return response, toStatus(err)
}

func (s *service) HoldSkills(_ context.Context, request *executorv1.HoldSkillsRequest) (*executorv1.HoldSkillsResponse, error) {
	missing, err := s.Threads.HoldSkills(request)
	return &executorv1.HoldSkillsResponse{Missing: missing}, toStatus(err)
}

func (s *service) PutSkill(_ context.Context, request *executorv1.PutSkillRequest) (*executorv1.PutSkillResponse, error) {
	return &executorv1.PutSkillResponse{}, toStatus(s.Skills.Put(request.GetTenantId(), request.GetFolder(), request.GetFiles()))
}

func (s *service) DescribeRepository(ctx context.Context, request *executorv1.DescribeRepositoryRequest) (*executorv1.DescribeRepositoryResponse, error) {
	response, err := s.Threads.DescribeRepository(ctx, request.GetScope())
	return response, toStatus(err)
}

func (s *service) PutInput(_ context.Context, request *executorv1.PutInputRequest) (*executorv1.PutInputResponse, error) {
	return &executorv1.PutInputResponse{}, toStatus(s.Threads.PutInput(request))
}

func (s *service) FinishTurn(ctx context.Context, request *executorv1.FinishTurnRequest) (*executorv1.FinishTurnResponse, error) {
	response, err := s.Threads.FinishTurn(ctx, request.GetScope(), request.GetCheckpointId())
	return response, toStatus(err)
}

func (s *service) Park(ctx context.Context, request *executorv1.ParkRequest) (*executorv1.ParkResponse, error) {
	return &executorv1.ParkResponse{}, toStatus(s.Threads.Park(ctx, request.GetScope(), request.GetCheckpointId()))
}

func (s *service) CloseThread(_ context.Context, request *executorv1.CloseThreadRequest) (*executorv1.CloseThreadResponse, error) {
	err := s.Threads.CloseThread(request.GetTenantId(), request.GetThreadId(), request.GetDeleteFiles())
	return &executorv1.CloseThreadResponse{}, toStatus(err)
}

func (s *service) FetchRepository(ctx context.Context, request *executorv1.FetchRepositoryRequest) (*executorv1.FetchRepositoryResponse, error) {
	warning, err := s.Threads.FetchRepository(ctx, request.GetScope())
	return &executorv1.FetchRepositoryResponse{Warning: warning}, toStatus(err)
}
