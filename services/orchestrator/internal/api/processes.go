package api

import (
	"context"

	"google.golang.org/protobuf/types/known/emptypb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

func (s *threadService) ListProcesses(ctx context.Context, request *spindlev1.ListProcessesRequest) (*spindlev1.ListProcessesResponse, error) {
	key, err := s.existing(ctx, request.GetThreadId())
	if err != nil {
		return nil, err
	}
	preview, err := s.preview(ctx, key)
	if err != nil {
		return nil, err
	}
	processes, err := preview.Executor.Processes(ctx)
	return &spindlev1.ListProcessesResponse{Processes: processes}, err
}

func (s *threadService) StopProcesses(ctx context.Context, request *spindlev1.StopProcessesRequest) (*emptypb.Empty, error) {
	key := threadKey(ctx, request.GetThreadId())
	return once(ctx, s.receipts, request, func(ctx context.Context, receipt *thread.Receipt) (*emptypb.Empty, error) {
		current, err := s.Store.Thread(ctx, key)
		if err != nil {
			return nil, err
		}
		if current.GetState() == spindlev1.ThreadState_THREAD_STATE_RUNNING {
			return nil, fault.New(fault.KindConflict, "a turn is running: let it end, or interrupt it, before you stop its processes")
		}
		preview, err := s.preview(ctx, key)
		if err != nil {
			return nil, err
		}
		if err := preview.Executor.StopProcesses(ctx); err != nil {
			return nil, err
		}
		return &emptypb.Empty{}, s.Store.Remember(ctx, key.Tenant, receipt.Answered(&emptypb.Empty{}))
	})
}
