package api

import (
	"cmp"
	"context"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// maxSpecBytes bounds an environment's variables, paths and script together, which go with every command.
const maxSpecBytes = 128 << 10

type environmentService struct {
	spindlev1.UnimplementedEnvironmentServiceServer
	*Config
	receipts *receipts
}

func checkSpec(ctx context.Context, spec *spindlev1.EnvironmentSpec) error {
	if (spec.GetBound() != nil || len(spec.GetMounts()) > 0) && !auth.From(ctx).Allowance.GetHostFolders() {
		return fault.New(fault.KindForbidden, "the operator has not allowed this tenant host_folders, so it cannot use a folder of the host")
	}
	if proto.Size(spec)-len(spec.GetUpload().GetArchive()) > maxSpecBytes {
		return fault.Invalid("env", "variables, mounts and the set-up script may have at most %d KiB together", maxSpecBytes>>10)
	}
	return nil
}

func (s *environmentService) CreateEnvironment(ctx context.Context, request *spindlev1.CreateEnvironmentRequest) (*spindlev1.Environment, error) {
	spec := cmp.Or(request.GetSpec(), &spindlev1.EnvironmentSpec{})
	if err := checkSpec(ctx, spec); err != nil {
		return nil, fault.Within("spec", err)
	}
	return once(ctx, s.receipts, request, func(ctx context.Context, receipt *thread.Receipt) (*spindlev1.Environment, error) {
		if err := s.checkStorage(ctx, request); err != nil {
			return nil, err
		}
		reservation, err := s.Workspaces.Reserve(ctx, auth.From(ctx).Tenant, uuid.Nil, 1)
		if err != nil {
			return nil, err
		}
		environment, err := s.makeEnvironment(ctx, reservation, 0, "", spec)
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

func (s *environmentService) GetEnvironment(ctx context.Context, request *spindlev1.GetEnvironmentRequest) (*spindlev1.Environment, error) {
	environment, err := s.Store.Environment(ctx, auth.From(ctx).Tenant, request.GetEnvironmentId())
	return environment.Proto, err
}

func (s *environmentService) ListEnvironments(ctx context.Context, request *spindlev1.ListEnvironmentsRequest) (*spindlev1.ListEnvironmentsResponse, error) {
	if strings.ContainsRune(request.GetPageToken(), 0) {
		return nil, errPageToken
	}
	stored, err := s.Store.Environments(ctx, auth.From(ctx).Tenant, request.GetPageToken(), pageSize(request)+1)
	found := make([]*spindlev1.Environment, len(stored))
	for i, environment := range stored {
		found[i] = environment.Proto
	}
	response := &spindlev1.ListEnvironmentsResponse{}
	response.Environments, response.NextPageToken = cutPage(found, pageSize(request), (*spindlev1.Environment).GetId)
	return response, err
}

func (s *environmentService) DeleteEnvironment(ctx context.Context, request *spindlev1.DeleteEnvironmentRequest) (*emptypb.Empty, error) {
	return once(ctx, s.receipts, request, func(ctx context.Context, receipt *thread.Receipt) (*emptypb.Empty, error) {
		leftovers, err := s.Store.DeleteEnvironment(ctx, auth.From(ctx).Tenant, request.GetEnvironmentId(), receipt.Answered(&emptypb.Empty{}))
		if err != nil {
			return nil, err
		}
		s.Workspaces.Remove(ctx, leftovers)
		return &emptypb.Empty{}, nil
	})
}
