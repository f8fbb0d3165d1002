package executor

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/export"
	"github.com/spindle/spindle/services/executor/internal/job"
	"github.com/spindle/spindle/services/executor/internal/limits"
	"github.com/spindle/spindle/services/executor/internal/replica"
	"github.com/spindle/spindle/services/executor/internal/workspace"
)

// exportPieceBytes is the size of an export's messages.
const exportPieceBytes = 64 << 10

func (s *service) CreateWorkspace(stream executorv1.ExecutorService_CreateWorkspaceServer) error {
	first, err := stream.Recv()
	if errors.Is(err, io.EOF) {
		return status.Error(codes.InvalidArgument, "the stream has no request")
	} else if err != nil {
		return err
	}
	archive := &archiveReader{stream: stream, piece: first.GetArchive()}
	response, err := s.create(stream.Context(), first, archive)
	if err != nil {
		return toStatus(err)
	}
	// The caller may be unable to take the answer before it has sent all of an upload that was not needed.
	if _, err := io.Copy(io.Discard, archive); err != nil {
		return err
	}
	return stream.SendAndClose(response)
}

func (s *service) create(ctx context.Context, request *executorv1.CreateWorkspaceRequest, archive io.Reader) (*executorv1.CreateWorkspaceResponse, error) {
	tenant, id, spec := request.GetTenantId(), request.GetWorkspaceId(), request.GetSpec()
	if err := cmp.Or(datadir.CheckID("tenant_id", tenant), datadir.CheckID("workspace_id", id), s.workspaces.For(request.GetAllowance()).CheckMounts(spec)); err != nil {
		return nil, err
	}
	if err := limits.From(spec.GetResources()).Check(s.limits.Allowing(request.GetAllowance())); err != nil {
		return nil, err
	}
	if spec.GetSetup() != nil {
		defer s.slots.Occupy()()
	}
	if spec.GetBound() != nil {
		return s.bind(ctx, request)
	}
	made, err := s.replicas.Create(ctx, tenant, id, s.filler(ctx, request, archive))
	root := cmp.Or(made.Root, workspace.ManagedRoot)
	response := &executorv1.CreateWorkspaceResponse{Root: root, Cwd: root, Origin: replica.Checkpoint(made.Origin), BaseCommit: made.BaseCommit, System: made.System}
	if git := spec.GetGit(); git.GetFetchBeforeTurn() {
		response.SealedRemote = s.workspaces.Remotes.Sealer.Seal(tenant, git.GetUrl())
	}
	return response, err
}

func (s *service) CheckPermissions(_ context.Context, request *executorv1.CheckPermissionsRequest) (*executorv1.CheckPermissionsResponse, error) {
	files, err := s.replicas.Files(request.GetTenantId(), request.GetWorkspace())
	if err == nil {
		_, err = s.workspaces.For(request.GetAllowance()).View(files, request.GetWorkspace(), request.GetPermissions())
	}
	return &executorv1.CheckPermissionsResponse{}, toStatus(err)
}

func (s *service) DeleteWorkspace(ctx context.Context, request *executorv1.DeleteWorkspaceRequest) (*executorv1.DeleteWorkspaceResponse, error) {
	err := s.replicas.Delete(ctx, request.GetTenantId(), request.GetWorkspaceId(), request.GetBelowGeneration())
	return &executorv1.DeleteWorkspaceResponse{}, toStatus(err)
}

func (s *service) Export(request *executorv1.ExportRequest, stream executorv1.ExecutorService_ExportServer) error {
	out := bufio.NewWriterSize(exportWriter{stream}, exportPieceBytes)
	if err := s.export(stream.Context(), request, out); err != nil {
		return toStatus(err)
	}
	return out.Flush()
}

func (s *service) export(ctx context.Context, request *executorv1.ExportRequest, out io.Writer) error {
	tenant, from := request.GetTenantId(), request.GetWorkspace()
	site, err := s.replicas.Use(ctx, tenant, from)
	if err != nil {
		return err
	}
	release := sync.OnceFunc(site.Release)
	defer release()
	defer time.AfterFunc(export.HoldTime, release).Stop()
	source := export.Source{Jobs: job.Runner{Data: s.workspaces.Jobs.Data, Sandboxes: site}, Environment: from.GetEnvironment()}
	if source.Spec, err = s.workspaces.ReadOnly(site.Files(), from.GetEnvironment()); err != nil {
		return err
	}
	if from.GetOrigin() != nil {
		source.RestoreOrigin = func(ctx context.Context, dir string) error { return s.replicas.RestoreOrigin(ctx, tenant, from, dir) }
	}
	return source.Write(ctx, request.GetKind(), request.GetPath(), out)
}

func (s *service) FetchRepository(ctx context.Context, request *executorv1.FetchRepositoryRequest) (*executorv1.FetchRepositoryResponse, error) {
	warning, err := s.threads.FetchRepository(ctx, request.GetScope())
	return &executorv1.FetchRepositoryResponse{Warning: warning}, toStatus(err)
}
