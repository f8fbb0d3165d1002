package server

import (
	"cmp"
	"context"
	"errors"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/egress"
	"github.com/spindle/spindle/services/executor/internal/limits"
	"github.com/spindle/spindle/services/executor/internal/remote"
	"github.com/spindle/spindle/services/executor/internal/replica"
	"github.com/spindle/spindle/services/executor/internal/system"
	"github.com/spindle/spindle/services/executor/internal/workspace"
)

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
	if err := cmp.Or(datadir.CheckID("tenant_id", tenant), datadir.CheckID("workspace_id", id), s.Workspaces.For(request.GetAllowance()).CheckMounts(spec)); err != nil {
		return nil, err
	}
	if err := limits.From(spec.GetResources()).Check(s.Limits.Allowing(request.GetAllowance())); err != nil {
		return nil, err
	}
	if spec.GetSetup() != nil {
		defer s.Slots.Occupy()()
	}
	if spec.GetBound() != nil {
		return s.bind(ctx, request)
	}
	made, err := s.Replicas.Create(ctx, tenant, id, s.filler(ctx, request, archive))
	root := cmp.Or(made.Root, workspace.ManagedRoot)
	response := &executorv1.CreateWorkspaceResponse{Root: root, Cwd: root, Origin: replica.Checkpoint(made.Origin), BaseCommit: made.BaseCommit, System: made.System}
	if git := spec.GetGit(); git.GetFetchBeforeTurn() {
		response.SealedRemote = s.Workspaces.Remotes.Sealer.Seal(tenant, git.GetUrl())
	}
	return response, err
}

// bind checks a bound workspace, and makes its system.
func (s *service) bind(ctx context.Context, request *executorv1.CreateWorkspaceRequest) (*executorv1.CreateWorkspaceResponse, error) {
	response, err := s.Workspaces.For(request.GetAllowance()).Bind(ctx, request.GetSpec())
	if err != nil {
		return nil, err
	}
	environment := &spindlev1.Environment{Spec: request.GetSpec(), Root: response.GetRoot(), BaseCommit: response.GetBaseCommit()}
	err = s.Systems.Make(ctx, system.Site{Tenant: request.GetTenantId(), Allowance: request.GetAllowance(), Mirrors: s.clientOf(ctx, request).Mirrors, Environment: environment}, nil)
	response.System = environment.GetSystem()
	return response, err
}

// filler returns what gives a managed workspace its files and its system, or nil if it has neither.
func (s *service) filler(ctx context.Context, request *executorv1.CreateWorkspaceRequest, archive io.Reader) replica.Filler {
	tenant, spec := request.GetTenantId(), request.GetSpec()
	if spec.GetSource() == nil && !system.Wanted(spec) {
		return nil
	}
	return func(files string, keepBare func() error) (_ replica.Filled, err error) {
		environment := &spindlev1.Environment{Spec: spec, Root: workspace.ManagedRoot}
		client := s.clientOf(ctx, request)
		if environment.BaseCommit, err = s.Workspaces.Fill(ctx, remote.Owner{Tenant: tenant, Client: client}, files, spec, archive); err == nil {
			err = s.Systems.Make(ctx, system.Site{Tenant: tenant, Allowance: request.GetAllowance(), Mirrors: client.Mirrors, Environment: environment, Files: files}, keepBare)
		}
		return replica.Filled{Root: environment.GetRoot(), BaseCommit: environment.GetBaseCommit(), System: environment.GetSystem()}, err
	}
}

// clientOf returns whom a workspace is made for. If that needs the network, the metadata service
// is asked first, since a secret or a private host may have been set a moment ago through another node.
func (s *service) clientOf(ctx context.Context, request *executorv1.CreateWorkspaceRequest) egress.Client {
	tenant := s.Vault.Tenant(request.GetTenantId())
	client := egress.ClientOf(tenant, request)
	if spec := request.GetSpec(); spec.GetGit() != nil || spec.GetSetup() != nil {
		tenant.Check(ctx)
	}
	return client
}

// An archiveReader joins the pieces of an upload.
type archiveReader struct {
	stream executorv1.ExecutorService_CreateWorkspaceServer
	piece  []byte
	err    error
}

func (r *archiveReader) Read(buffer []byte) (int, error) {
	for len(r.piece) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		var request *executorv1.CreateWorkspaceRequest
		request, r.err = r.stream.Recv()
		r.piece = request.GetArchive()
	}
	n := copy(buffer, r.piece)
	r.piece = r.piece[n:]
	return n, nil
}
