package executor

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/internal/rpc"
	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/vault"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/limits"
	"github.com/spindle/spindle/services/executor/internal/replica"
	"github.com/spindle/spindle/services/executor/internal/shelf"
	"github.com/spindle/spindle/services/executor/internal/system"
	"github.com/spindle/spindle/services/executor/internal/thread"
	"github.com/spindle/spindle/services/executor/internal/workspace"
)

// service is the gRPC face of the threads and workspaces.
type service struct {
	executorv1.UnimplementedExecutorServiceServer
	threads    *thread.Registry
	slots      *thread.Slots
	workspaces *workspace.Store
	replicas   *replica.Keeper
	vault      *vault.Cache
	skills     *shelf.Shelf
	systems    *system.Builder
	limits     limits.Limits
}

var statusCodes = map[fault.Kind]codes.Code{
	fault.Internal:    codes.Internal,
	fault.Invalid:     codes.InvalidArgument,
	fault.Denied:      codes.PermissionDenied,
	fault.Unready:     codes.FailedPrecondition,
	fault.Fenced:      codes.Aborted,
	fault.Lost:        codes.DataLoss,
	fault.Cancelled:   codes.Canceled,
	fault.Departed:    codes.OutOfRange,
	fault.Unavailable: codes.Unavailable,
	fault.Missing:     codes.NotFound,
}

// maxStatusBytes keeps a message, which travels in a header, within what peers accept.
const maxStatusBytes = 16 << 10

func toStatus(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return status.FromContextError(err).Err()
	}
	message := text.Head(text.FromBytes([]byte(err.Error())), maxStatusBytes)
	if fault.KindOf(err) == fault.Unavailable {
		return rpc.Refusal(message)
	}
	return status.Error(statusCodes[fault.KindOf(err)], message)
}

func (s *service) Attach(ctx context.Context, request *executorv1.AttachRequest) (*executorv1.AttachResponse, error) {
	response, err := s.threads.Attach(ctx, request)
	return response, toStatus(err)
}

func (s *service) Exec(request *executorv1.ExecRequest, stream executorv1.ExecutorService_ExecServer) error {
	call, err := s.threads.Exec(request)
	if err != nil {
		return toStatus(err)
	}
	if request.GetFilter() != nil {
		return followFilter(call, stream)
	}
	return follow(call, stream)
}

func (s *service) WriteStdin(request *executorv1.WriteStdinRequest, stream executorv1.ExecutorService_WriteStdinServer) error {
	call, err := s.threads.WriteStdin(request)
	if err != nil {
		return toStatus(err)
	}
	return follow(call, stream)
}

func (s *service) ApplyPatch(ctx context.Context, request *executorv1.ApplyPatchRequest) (*executorv1.ApplyPatchResponse, error) {
	call, err := s.threads.ApplyPatch(request)
	if err != nil {
		return nil, toStatus(err)
	}
	response, err := thread.Await[*executorv1.ApplyPatchResponse](ctx, call)
	settle(ctx, call)
	return response, toStatus(err)
}

func (s *service) Cancel(ctx context.Context, request *executorv1.CancelRequest) (*executorv1.CancelResponse, error) {
	return &executorv1.CancelResponse{}, toStatus(s.threads.Cancel(ctx, request.GetOwner(), request.GetCallIds()))
}

func (s *service) ReadFile(ctx context.Context, request *executorv1.ReadFileRequest) (*executorv1.ReadFileResponse, error) {
	data, err := s.threads.ReadFile(ctx, request)
	return &executorv1.ReadFileResponse{Data: data}, toStatus(err)
}

func (s *service) ReadChain(ctx context.Context, request *executorv1.ReadChainRequest) (*executorv1.ReadChainResponse, error) {
	files, err := s.threads.ReadChain(ctx, request)
	return &executorv1.ReadChainResponse{Files: files}, toStatus(err)
}

func (s *service) ReadProject(ctx context.Context, request *executorv1.ReadProjectRequest) (*executorv1.ReadProjectResponse, error) {
	response, err := s.threads.ReadProject(ctx, request)
	return response, toStatus(err)
}

func (s *service) HoldSkills(_ context.Context, request *executorv1.HoldSkillsRequest) (*executorv1.HoldSkillsResponse, error) {
	missing, err := s.threads.HoldSkills(request)
	return &executorv1.HoldSkillsResponse{Missing: missing}, toStatus(err)
}

func (s *service) PutSkill(_ context.Context, request *executorv1.PutSkillRequest) (*executorv1.PutSkillResponse, error) {
	return &executorv1.PutSkillResponse{}, toStatus(s.skills.Put(request.GetTenantId(), request.GetFolder(), request.GetFiles()))
}

func (s *service) DescribeRepository(ctx context.Context, request *executorv1.DescribeRepositoryRequest) (*executorv1.DescribeRepositoryResponse, error) {
	response, err := s.threads.DescribeRepository(ctx, request.GetScope())
	return response, toStatus(err)
}

func (s *service) PutInput(_ context.Context, request *executorv1.PutInputRequest) (*executorv1.PutInputResponse, error) {
	return &executorv1.PutInputResponse{}, toStatus(s.threads.PutInput(request))
}

func (s *service) FinishTurn(ctx context.Context, request *executorv1.FinishTurnRequest) (*executorv1.FinishTurnResponse, error) {
	response, err := s.threads.FinishTurn(ctx, request.GetScope(), request.GetCheckpointId())
	return response, toStatus(err)
}

func (s *service) Park(ctx context.Context, request *executorv1.ParkRequest) (*executorv1.ParkResponse, error) {
	return &executorv1.ParkResponse{}, toStatus(s.threads.Park(ctx, request.GetScope(), request.GetCheckpointId()))
}

func (s *service) ListProcesses(_ context.Context, request *executorv1.ListProcessesRequest) (*executorv1.ListProcessesResponse, error) {
	return &executorv1.ListProcessesResponse{Processes: s.threads.Processes(request.GetTenantId(), request.GetThreadId())}, nil
}

func (s *service) CloseThread(_ context.Context, request *executorv1.CloseThreadRequest) (*executorv1.CloseThreadResponse, error) {
	err := s.threads.CloseThread(request.GetTenantId(), request.GetThreadId(), request.GetDeleteFiles())
	return &executorv1.CloseThreadResponse{}, toStatus(err)
}
