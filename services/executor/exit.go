package executor

import (
	"context"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
)

func (s *service) AwaitExit(ctx context.Context, request *executorv1.AwaitExitRequest) (*executorv1.AwaitExitResponse, error) {
	running, err := s.threads.AwaitExit(ctx, request.GetTenantId(), request.GetThreadId(), request.GetSessionId(), request.GetYield().AsDuration())
	return &executorv1.AwaitExitResponse{Running: running}, toStatus(err)
}
