package executor

import (
	"context"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/thread"
)

func (s *service) ListMcpTools(ctx context.Context, request *executorv1.ListMcpToolsRequest) (*executorv1.ListMcpToolsResponse, error) {
	response, err := s.threads.ListMcpTools(ctx, request)
	return response, toStatus(err)
}

func (s *service) CallMcp(ctx context.Context, request *executorv1.CallMcpRequest) (*executorv1.CallMcpResponse, error) {
	call, err := s.threads.CallMcp(request)
	if err != nil {
		return nil, toStatus(err)
	}
	response, err := thread.Await[*executorv1.CallMcpResponse](ctx, call)
	settle(ctx, call)
	return response, toStatus(err)
}
