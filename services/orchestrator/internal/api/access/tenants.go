package access

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/api/once"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

func (s *server) CreateTenant(ctx context.Context, request *spindlev1.CreateTenantRequest) (*spindlev1.Tenant, error) {
	return once.Elsewhere(ctx, s.Receipts, request, func(receipt *thread.Receipt) (*spindlev1.Tenant, error) {
		id := once.ID(ctx, receipt)
		return s.Records.CreateTenant(ctx, &metadatav1.CreateTenantRequest{Name: request.GetName(), Allowance: request.GetAllowance(), RequestId: id[:]})
	})
}

func (s *server) GetTenant(ctx context.Context, request *spindlev1.GetTenantRequest) (*spindlev1.Tenant, error) {
	tenant, err := caller.TenantNamed(ctx, s.Directory, request.GetTenant())
	if err != nil {
		return nil, err
	}
	return s.Records.GetTenant(ctx, &metadatav1.GetTenantRequest{TenantId: tenant.String()})
}

func (s *server) ListTenants(ctx context.Context, request *spindlev1.ListTenantsRequest) (*spindlev1.ListTenantsResponse, error) {
	return s.Records.ListTenants(ctx, request)
}

func (s *server) UpdateTenant(ctx context.Context, request *spindlev1.UpdateTenantRequest) (*spindlev1.Tenant, error) {
	return s.changeTenant(ctx, request, request.GetTenant(), func(id string) (*spindlev1.Tenant, error) {
		return s.Records.PutAllowance(ctx, &metadatav1.PutAllowanceRequest{
			TenantId: id, Allowance: cmp.Or(request.GetAllowance(), &spindlev1.Allowance{}), ExpectedVersion: request.ExpectedVersion,
		})
	})
}

func (s *server) DeleteTenant(ctx context.Context, request *spindlev1.DeleteTenantRequest) (*emptypb.Empty, error) {
	return changeAccess(ctx, s, request, func() (*emptypb.Empty, error) {
		tenant, err := caller.TenantNamed(ctx, s.Directory, request.GetTenant())
		if err != nil {
			return nil, err
		}
		return s.Records.DeleteTenant(ctx, &metadatav1.DeleteTenantRequest{TenantId: tenant.String()})
	})
}

func (s *server) PauseTenant(ctx context.Context, request *spindlev1.PauseTenantRequest) (*spindlev1.Tenant, error) {
	return s.changeTenant(ctx, request, request.GetTenant(), func(id string) (*spindlev1.Tenant, error) {
		return s.Records.PutPause(ctx, &metadatav1.PutPauseRequest{TenantId: id, Pause: &spindlev1.Pause{Reason: request.GetReason(), StartTime: timestamppb.Now()}})
	})
}

func (s *server) ResumeTenant(ctx context.Context, request *spindlev1.ResumeTenantRequest) (*spindlev1.Tenant, error) {
	return s.changeTenant(ctx, request, request.GetTenant(), func(id string) (*spindlev1.Tenant, error) {
		return s.Records.PutPause(ctx, &metadatav1.PutPauseRequest{TenantId: id})
	})
}

// changeTenant makes a change that holds for this node's turns when it is answered.
func (s *server) changeTenant(ctx context.Context, request once.Request, name string, apply func(id string) (*spindlev1.Tenant, error)) (*spindlev1.Tenant, error) {
	return once.Elsewhere(ctx, s.Receipts, request, func(*thread.Receipt) (*spindlev1.Tenant, error) {
		tenant, err := caller.TenantNamed(ctx, s.Directory, name)
		if err != nil {
			return nil, err
		}
		updated, err := apply(tenant.String())
		if err == nil {
			s.Tenants.Recheck(ctx, tenant)
		}
		return updated, err
	})
}
