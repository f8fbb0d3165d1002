package threads

import (
	"cmp"
	"context"
	"io"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/api/once"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	defaultInspectTimeout = 10 * time.Second
	maxInspectBytes       = 1 << 20
)

func (s *server) InspectWorkspace(ctx context.Context, request *spindlev1.InspectWorkspaceRequest) (*spindlev1.InspectWorkspaceResponse, error) {
	sandboxes, done, err := s.Inspector.ReadOnly(ctx, caller.Thread(ctx, request.GetThreadId()), "")
	if err != nil {
		return nil, err
	}
	defer done()
	if len(sandboxes) == 0 {
		return nil, fault.New(fault.KindConflict, "the thread has no environment")
	}
	in, err := sandboxes.Select(request.GetEnvironmentId())
	if err != nil {
		return nil, fault.Invalid("environment_id", "%v", err)
	}
	process, err := in.Exec(ctx, sandbox.Unlogged(), &executorv1.ExecRequest{
		Command: request.GetCommand(), Workdir: request.GetWorkdir(),
		Yield: cmp.Or(request.GetTimeout(), durationpb.New(defaultInspectTimeout)), KillOnYield: true, MaxOutputBytes: maxInspectBytes,
	}, io.Discard)
	if err != nil {
		return nil, err
	}
	return &spindlev1.InspectWorkspaceResponse{
		ExitCode: process.GetExitCode(), Output: append(process.GetHead(), process.GetTail()...),
		OmittedBytes: process.GetOmittedBytes(), TimedOut: process.GetTimedOut(),
	}, nil
}

func (s *server) ListProcesses(ctx context.Context, request *spindlev1.ListProcessesRequest) (*spindlev1.ListProcessesResponse, error) {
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

func (s *server) StopProcesses(ctx context.Context, request *spindlev1.StopProcessesRequest) (*emptypb.Empty, error) {
	key := caller.Thread(ctx, request.GetThreadId())
	return once.Elsewhere(ctx, s.Receipts, request, func(*thread.Receipt) (*emptypb.Empty, error) {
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
		return &emptypb.Empty{}, preview.Executor.StopProcesses(ctx)
	})
}
