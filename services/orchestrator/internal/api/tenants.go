package api

import (
	"cmp"
	"context"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/audit"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

type tenantService struct {
	spindlev1.UnimplementedTenantServiceServer
	*Config
	receipts *receipts
}

// tenantNamed returns the tenant that a request names, which is the caller's if the name is empty.
// Only an operator finds another.
func (c *Config) tenantNamed(ctx context.Context, name string) (uuid.UUID, error) {
	switch caller := auth.From(ctx); {
	case name == "" || name == caller.TenantName:
		return caller.Tenant, nil
	case caller.IsOperator():
		tenant, err := c.Directory.Named(ctx, name)
		audit.From(ctx).Concerns(tenant)
		return tenant, err
	default:
		return uuid.Nil, fault.NotFound("tenant", name)
	}
}

type scopedRequest interface {
	GetTenant() string
	GetEveryone() bool
}

// tenantOrEveryone returns no tenant to an operator who asks for all.
func (c *Config) tenantOrEveryone(ctx context.Context, request scopedRequest) (uuid.NullUUID, error) {
	switch {
	case !request.GetEveryone():
		tenant, err := c.tenantNamed(ctx, request.GetTenant())
		return uuid.NullUUID{UUID: tenant, Valid: true}, err
	case request.GetTenant() != "":
		return uuid.NullUUID{}, fault.Invalid("everyone", "it cannot be set together with tenant")
	default:
		return uuid.NullUUID{}, auth.From(ctx).Require(spindlev1.AccessRole_ACCESS_ROLE_OPERATOR)
	}
}

// requestID is the same for a request and its repeats, and for no other.
func requestID(ctx context.Context, receipt *thread.Receipt) uuid.UUID {
	if receipt == nil {
		return uuid.New()
	}
	return uuid.NewSHA1(auth.From(ctx).Tenant, append([]byte(receipt.Key), receipt.Digest...))
}

// changeAccess is onceElsewhere for a change that can take someone's access away. It holds on this node when it is answered.
func changeAccess[Response proto.Message](ctx context.Context, c *Config, r *receipts, request change, apply func() (Response, error)) (Response, error) {
	response, err := onceElsewhere(ctx, r, request, func(*thread.Receipt) (Response, error) { return apply() })
	if err == nil {
		_ = c.Directory.Refresh(ctx) // The change is made, and the next news will have it.
	}
	return response, err
}

func (s *tenantService) CreateTenant(ctx context.Context, request *spindlev1.CreateTenantRequest) (*spindlev1.Tenant, error) {
	return onceElsewhere(ctx, s.receipts, request, func(receipt *thread.Receipt) (*spindlev1.Tenant, error) {
		id := requestID(ctx, receipt)
		return askMetadata(ctx, s.Records.CreateTenant, &metadatav1.CreateTenantRequest{Name: request.GetName(), Allowance: request.GetAllowance(), RequestId: id[:]})
	})
}

func (s *tenantService) GetTenant(ctx context.Context, request *spindlev1.GetTenantRequest) (*spindlev1.Tenant, error) {
	tenant, err := s.tenantNamed(ctx, request.GetTenant())
	if err != nil {
		return nil, err
	}
	return askMetadata(ctx, s.Records.GetTenant, &metadatav1.GetTenantRequest{TenantId: tenant.String()})
}

func (s *tenantService) ListTenants(ctx context.Context, request *spindlev1.ListTenantsRequest) (*spindlev1.ListTenantsResponse, error) {
	return askMetadata(ctx, s.Records.ListTenants, request)
}

func (s *tenantService) UpdateTenant(ctx context.Context, request *spindlev1.UpdateTenantRequest) (*spindlev1.Tenant, error) {
	return onceElsewhere(ctx, s.receipts, request, func(*thread.Receipt) (*spindlev1.Tenant, error) {
		tenant, err := s.tenantNamed(ctx, request.GetTenant())
		if err != nil {
			return nil, err
		}
		updated, err := askMetadata(ctx, s.Records.PutAllowance, &metadatav1.PutAllowanceRequest{
			TenantId: tenant.String(), Allowance: cmp.Or(request.GetAllowance(), &spindlev1.Allowance{}), ExpectedVersion: request.ExpectedVersion,
		})
		if err == nil {
			s.Tenants.Recheck(ctx, tenant)
		}
		return updated, err
	})
}

func (s *tenantService) DeleteTenant(ctx context.Context, request *spindlev1.DeleteTenantRequest) (*emptypb.Empty, error) {
	return changeAccess(ctx, s.Config, s.receipts, request, func() (*emptypb.Empty, error) {
		tenant, err := s.tenantNamed(ctx, request.GetTenant())
		if err != nil {
			return nil, err
		}
		return askMetadata(ctx, s.Records.DeleteTenant, &metadatav1.DeleteTenantRequest{TenantId: tenant.String()})
	})
}
