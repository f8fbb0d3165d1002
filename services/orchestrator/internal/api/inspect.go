package api

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/durationpb"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
)

const (
	defaultInspectTimeout = 10 * time.Second
	maxInspectBytes       = 1 << 20
)

func (s *threadService) InspectWorkspace(ctx context.Context, request *spindlev1.InspectWorkspaceRequest) (*spindlev1.InspectWorkspaceResponse, error) {
	loaded, err := s.Sessions.Thread(ctx, threadKey(ctx, request.GetThreadId()))
	if err != nil {
		return nil, err
	}
	if len(loaded.Environments) == 0 {
		return nil, fault.New(fault.KindConflict, "the thread has no environment")
	}
	in, err := loaded.Executor.ForTurn("", &spindlev1.Permissions{SandboxMode: permission.ReadOnly}).Select(request.GetEnvironmentId())
	if err != nil {
		return nil, fault.Invalid("environment_id", "%v", err)
	}
	incarnation, err := loaded.Executor.Incarnation(ctx)
	if err != nil {
		return nil, err
	}
	process, err := in.Exec(ctx, &executorv1.ExecRequest{
		Call: &executorv1.Call{Id: uuid.NewString(), Incarnation: incarnation}, Command: request.GetCommand(), Workdir: request.GetWorkdir(),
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
