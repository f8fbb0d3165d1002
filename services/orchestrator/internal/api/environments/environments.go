// Package environments serves EnvironmentService, and makes the environments of new threads.
package environments

import (
	"cmp"
	"context"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/admission"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/api/once"
	"github.com/spindle/spindle/services/orchestrator/internal/api/paging"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/tenants"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/workspaces"
)

// Service is what the handlers stand on.
type Service struct {
	Store      *store.Store
	Workspaces workspaces.Keeper
	Executor   *sandbox.Client
	Settings   *settings.Resolver
	Tenants    *tenants.Cache
	Admission  *admission.Gate
	Receipts   *once.Receipts
}

type server struct {
	Service
	spindlev1.UnimplementedEnvironmentServiceServer
}

// Register adds the handlers to a server.
func (s Service) Register(on grpc.ServiceRegistrar) {
	spindlev1.RegisterEnvironmentServiceServer(on, &server{Service: s})
}

func (s *server) CreateEnvironment(ctx context.Context, request *spindlev1.CreateEnvironmentRequest) (*spindlev1.Environment, error) {
	spec := cmp.Or(request.GetSpec(), &spindlev1.EnvironmentSpec{})
	if err := caller.CheckEnvironment(ctx, spec); err != nil {
		return nil, fault.Within("spec", err)
	}
	return once.Do(ctx, s.Receipts, request, func(receipt *thread.Receipt) (*spindlev1.Environment, error) {
		if err := caller.CheckStorage(ctx, s.Admission, request); err != nil {
			return nil, err
		}
		reservation, err := s.Workspaces.Reserve(ctx, caller.Tenant(ctx), uuid.Nil, 1)
		if err != nil {
			return nil, err
		}
		environment, err := s.Make(ctx, reservation, 0, "", spec)
		if err == nil {
			environment.Proto.Id = cmp.Or(request.GetId(), environment.Proto.GetId())
			err = s.Store.CreateEnvironment(ctx, environment, reservation, receipt.Answered(environment.Proto))
		}
		if err != nil {
			s.Workspaces.Abandon(ctx, reservation)
		}
		return environment.Proto, fault.Within("spec", err)
	})
}

func (s *server) GetEnvironment(ctx context.Context, request *spindlev1.GetEnvironmentRequest) (*spindlev1.Environment, error) {
	environment, err := s.Store.Environment(ctx, caller.Tenant(ctx), request.GetEnvironmentId())
	return environment.Proto, err
}

func (s *server) ListEnvironments(ctx context.Context, request *spindlev1.ListEnvironmentsRequest) (*spindlev1.ListEnvironmentsResponse, error) {
	if strings.ContainsRune(request.GetPageToken(), 0) {
		return nil, paging.ErrToken
	}
	stored, err := s.Store.Environments(ctx, caller.Tenant(ctx), request.GetPageToken(), paging.Size(request)+1)
	found := make([]*spindlev1.Environment, len(stored))
	for i, environment := range stored {
		found[i] = environment.Proto
	}
	response := &spindlev1.ListEnvironmentsResponse{}
	response.Environments, response.NextPageToken = paging.Cut(found, request, (*spindlev1.Environment).GetId)
	return response, err
}

func (s *server) DeleteEnvironment(ctx context.Context, request *spindlev1.DeleteEnvironmentRequest) (*emptypb.Empty, error) {
	return once.Do(ctx, s.Receipts, request, func(receipt *thread.Receipt) (*emptypb.Empty, error) {
		leftovers, err := s.Store.DeleteEnvironment(ctx, caller.Tenant(ctx), request.GetEnvironmentId(), receipt.Answered(&emptypb.Empty{}))
		if err != nil {
			return nil, err
		}
		s.Workspaces.Remove(ctx, leftovers)
		return &emptypb.Empty{}, nil
	})
}

func (s *server) Download(request *spindlev1.DownloadRequest, stream grpc.ServerStreamingServer[spindlev1.DownloadResponse]) error {
	return s.Export(stream.Context(), request, func(data []byte) error { return stream.Send(&spindlev1.DownloadResponse{Data: data}) })
}

// Export is Download for any protocol. It hands the bytes to write, a piece at a time.
func (s Service) Export(ctx context.Context, request *spindlev1.DownloadRequest, write func([]byte) error) error {
	if request.GetKind() == spindlev1.DownloadKind_DOWNLOAD_KIND_PATCH && request.GetPath() != "" {
		return fault.Invalid("path", "a patch is of the whole workspace")
	}
	tenant := caller.Tenant(ctx)
	environment, err := s.Store.Environment(ctx, tenant, request.GetEnvironmentId())
	if err != nil {
		return err
	}
	if err := caller.CheckEnvironment(ctx, environment.Proto.GetSpec()); err != nil {
		return err
	}
	return s.Executor.Export(ctx, tenant, environment, request, write)
}
