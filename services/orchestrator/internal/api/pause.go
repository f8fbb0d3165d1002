package api

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

func (s *tenantService) PauseTenant(ctx context.Context, request *spindlev1.PauseTenantRequest) (*spindlev1.Tenant, error) {
	return s.putPause(ctx, request, request.GetTenant(), &spindlev1.Pause{Reason: request.GetReason(), StartTime: timestamppb.Now()})
}

func (s *tenantService) ResumeTenant(ctx context.Context, request *spindlev1.ResumeTenantRequest) (*spindlev1.Tenant, error) {
	return s.putPause(ctx, request, request.GetTenant(), nil)
}

func (s *tenantService) putPause(ctx context.Context, request change, name string, pause *spindlev1.Pause) (*spindlev1.Tenant, error) {
	return onceElsewhere(ctx, s.receipts, request, func(*thread.Receipt) (*spindlev1.Tenant, error) {
		tenant, err := s.tenantNamed(ctx, name)
		if err != nil {
			return nil, err
		}
		updated, err := askMetadata(ctx, s.Records.PutPause, &metadatav1.PutPauseRequest{TenantId: tenant.String(), Pause: pause})
		if err == nil {
			s.Tenants.Recheck(ctx, tenant)
		}
		return updated, err
	})
}
