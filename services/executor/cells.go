package executor

import (
	"context"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/thread"
)

func (s *service) StartCell(ctx context.Context, request *executorv1.StartCellRequest) (*executorv1.StartCellResponse, error) {
	call, err := s.threads.StartCell(request)
	if err != nil {
		return nil, toStatus(err)
	}
	response, err := thread.Await[*executorv1.StartCellResponse](ctx, call)
	settle(ctx, call)
	return response, toStatus(err)
}

func (s *service) CollectCell(ctx context.Context, request *executorv1.CollectCellRequest) (*executorv1.CollectCellResponse, error) {
	response, err := s.threads.CollectCell(ctx, request)
	return response, toStatus(err)
}

func (s *service) AwaitCellCalls(ctx context.Context, request *executorv1.AwaitCellCallsRequest) (*executorv1.AwaitCellCallsResponse, error) {
	response, err := s.threads.AwaitCellCalls(ctx, request)
	return response, toStatus(err)
}

func (s *service) AnswerCellCall(_ context.Context, request *executorv1.AnswerCellCallRequest) (*executorv1.AnswerCellCallResponse, error) {
	response, err := s.threads.AnswerCellCall(request)
	return response, toStatus(err)
}
