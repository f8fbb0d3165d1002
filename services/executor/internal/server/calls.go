package server

import (
	"context"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
)

func (s *service) Exec(request *executorv1.ExecRequest, stream executorv1.ExecutorService_ExecServer) error {
	call, err := s.Threads.Exec(request)
	if err != nil {
		return toStatus(err)
	}
	if request.GetFilter() != nil {
		return followFilter(call, stream)
	}
	return follow(call, stream)
}

func (s *service) WriteStdin(request *executorv1.WriteStdinRequest, stream executorv1.ExecutorService_WriteStdinServer) error {
	call, err := s.Threads.WriteStdin(request)
	if err != nil {
		return toStatus(err)
	}
	return follow(call, stream)
}

func (s *service) ApplyPatch(ctx context.Context, request *executorv1.ApplyPatchRequest) (*executorv1.ApplyPatchResponse, error) {
	call, err := s.Threads.ApplyPatch(request)
	if err != nil {
		return nil, toStatus(err)
	}
	return answer[*executorv1.ApplyPatchResponse](ctx, call)
}

func (s *service) Cancel(ctx context.Context, request *executorv1.CancelRequest) (*executorv1.CancelResponse, error) {
	return &executorv1.CancelResponse{}, toStatus(s.Threads.Cancel(ctx, request.GetOwner(), request.GetCallIds()))
}

func (s *service) ListProcesses(_ context.Context, request *executorv1.ListProcessesRequest) (*executorv1.ListProcessesResponse, error) {
	return &executorv1.ListProcessesResponse{Processes: s.Threads.Processes(request.GetTenantId(), request.GetThreadId())}, nil
}

func (s *service) AwaitExit(ctx context.Context, request *executorv1.AwaitExitRequest) (*executorv1.AwaitExitResponse, error) {
	running, err := s.Threads.AwaitExit(ctx, request.GetTenantId(), request.GetThreadId(), request.GetSessionId(), request.GetYield().AsDuration())
	return &executorv1.AwaitExitResponse{Running: running}, toStatus(err)
}

func (s *service) CallMcp(ctx context.Context, request *executorv1.CallMcpRequest) (*executorv1.CallMcpResponse, error) {
	call, err := s.Threads.CallMcp(request)
	if err != nil {
		return nil, toStatus(err)
	}
	return answer[*executorv1.CallMcpResponse](ctx, call)
}

func (s *service) ListMcpTools(ctx context.Context, request *executorv1.ListMcpToolsRequest) (*executorv1.ListMcpToolsResponse, error) {
	response, err := s.Threads.ListMcpTools(ctx, request)
	return response, toStatus(err)
}

func (s *service) StartCell(ctx context.Context, request *executorv1.StartCellRequest) (*executorv1.StartCellResponse, error) {
	call, err := s.Threads.StartCell(request)
	if err != nil {
		return nil, toStatus(err)
	}
	return answer[*executorv1.StartCellResponse](ctx, call)
}

func (s *service) CollectCell(ctx context.Context, request *executorv1.CollectCellRequest) (*executorv1.CollectCellResponse, error) {
	response, err := s.Threads.CollectCell(ctx, request)
	return response, toStatus(err)
}

func (s *service) AwaitCellCalls(ctx context.Context, request *executorv1.AwaitCellCallsRequest) (*executorv1.AwaitCellCallsResponse, error) {
	response, err := s.Threads.AwaitCellCalls(ctx, request)
	return response, toStatus(err)
}

func (s *service) AnswerCellCall(_ context.Context, request *executorv1.AnswerCellCallRequest) (*executorv1.AnswerCellCallResponse, error) {
	response, err := s.Threads.AnswerCellCall(request)
	return response, toStatus(err)
}
