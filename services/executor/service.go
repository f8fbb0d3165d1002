package executor

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/internal/text"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/thread"
	"github.com/spindle/spindle/services/executor/internal/workspace"
)

// service is the gRPC face of the threads and workspaces.
type service struct {
	executorv1.UnimplementedExecutorServiceServer
	threads    *thread.Registry
	workspaces *workspace.Store
}

var statusCodes = map[fault.Kind]codes.Code{
	fault.Internal:  codes.Internal,
	fault.Invalid:   codes.InvalidArgument,
	fault.Denied:    codes.PermissionDenied,
	fault.Unready:   codes.FailedPrecondition,
	fault.Fenced:    codes.Aborted,
	fault.Lost:      codes.DataLoss,
	fault.Cancelled: codes.Canceled,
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
	return status.Error(statusCodes[fault.KindOf(err)], text.Head(text.FromBytes([]byte(err.Error())), maxStatusBytes))
}

func (s *service) Attach(_ context.Context, request *executorv1.AttachRequest) (*executorv1.AttachResponse, error) {
	incarnation, err := s.threads.Attach(request.GetOwner())
	return &executorv1.AttachResponse{Incarnation: incarnation}, toStatus(err)
}

func (s *service) CreateWorkspace(stream executorv1.ExecutorService_CreateWorkspaceServer) error {
	first, err := stream.Recv()
	if errors.Is(err, io.EOF) {
		return status.Error(codes.InvalidArgument, "the stream has no request")
	} else if err != nil {
		return err
	}
	archive := &archiveReader{stream: stream, piece: first.GetArchive()}
	root, cwd, err := s.workspaces.Create(stream.Context(), first, archive)
	if err != nil {
		return toStatus(err)
	}
	// The caller may be unable to take the answer before it has sent all of an upload that was not needed.
	if _, err := io.Copy(io.Discard, archive); err != nil {
		return err
	}
	return stream.SendAndClose(&executorv1.CreateWorkspaceResponse{Root: root, Cwd: cwd})
}

func (s *service) CheckPermissions(_ context.Context, request *executorv1.CheckPermissionsRequest) (*executorv1.CheckPermissionsResponse, error) {
	_, err := s.workspaces.View(request.GetTenantId(), request.GetWorkspace(), request.GetPermissions())
	return &executorv1.CheckPermissionsResponse{}, toStatus(err)
}

func (s *service) DeleteWorkspace(_ context.Context, request *executorv1.DeleteWorkspaceRequest) (*executorv1.DeleteWorkspaceResponse, error) {
	tenant, id := request.GetTenantId(), request.GetWorkspaceId()
	err := s.workspaces.Delete(tenant, id, func() { s.threads.Evict(tenant, id) })
	return &executorv1.DeleteWorkspaceResponse{}, toStatus(err)
}

func (s *service) Exec(request *executorv1.ExecRequest, stream executorv1.ExecutorService_ExecServer) error {
	call, err := s.threads.Exec(request)
	if err != nil {
		return toStatus(err)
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

func (s *service) ReadInstructions(ctx context.Context, request *executorv1.ReadInstructionsRequest) (*executorv1.ReadInstructionsResponse, error) {
	files, err := s.threads.ReadInstructions(ctx, request)
	return &executorv1.ReadInstructionsResponse{Files: files}, toStatus(err)
}

func (s *service) DescribeRepository(ctx context.Context, request *executorv1.DescribeRepositoryRequest) (*executorv1.DescribeRepositoryResponse, error) {
	response, err := s.threads.DescribeRepository(ctx, request.GetScope())
	return response, toStatus(err)
}

func (s *service) PutInput(_ context.Context, request *executorv1.PutInputRequest) (*executorv1.PutInputResponse, error) {
	return &executorv1.PutInputResponse{}, toStatus(s.threads.PutInput(request))
}

func (s *service) FinishTurn(ctx context.Context, request *executorv1.FinishTurnRequest) (*executorv1.FinishTurnResponse, error) {
	response, err := s.threads.FinishTurn(ctx, request.GetScope())
	return response, toStatus(err)
}

func (s *service) ListProcesses(_ context.Context, request *executorv1.ListProcessesRequest) (*executorv1.ListProcessesResponse, error) {
	return &executorv1.ListProcessesResponse{Processes: s.threads.Processes(request.GetTenantId(), request.GetThreadId())}, nil
}

func (s *service) CloseThread(_ context.Context, request *executorv1.CloseThreadRequest) (*executorv1.CloseThreadResponse, error) {
	err := s.threads.CloseThread(request.GetTenantId(), request.GetThreadId(), request.GetDeleteFiles())
	return &executorv1.CloseThreadResponse{}, toStatus(err)
}
