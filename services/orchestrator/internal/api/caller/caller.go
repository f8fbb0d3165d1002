// Package caller says whose request a handler has, and what that tenant may ask for. Its functions take the handler's context.
package caller

import (
	"context"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/audit"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// Tenant returns the caller's.
func Tenant(ctx context.Context) uuid.UUID { return auth.From(ctx).Tenant }

// TenantID is Tenant as the metadata service takes it.
func TenantID(ctx context.Context) string { return Tenant(ctx).String() }

// Thread returns the key of one of the caller's threads. The id must have been validated.
func Thread(ctx context.Context, id string) thread.Key {
	return thread.Key{Tenant: Tenant(ctx), ID: uuid.MustParse(id)}
}

// Quotas returns the tenant's, as they were when the request came.
func Quotas(ctx context.Context) *spindlev1.Quotas { return auth.From(ctx).Allowance.GetQuotas() }

// TenantNamed returns the tenant that a request names, which is the caller's if the name is empty.
// Only an operator finds another.
func TenantNamed(ctx context.Context, directory *auth.Directory, name string) (uuid.UUID, error) {
	switch principal := auth.From(ctx); {
	case name == "" || name == principal.TenantName:
		return principal.Tenant, nil
	case principal.IsOperator():
		tenant, err := directory.Named(ctx, name)
		audit.From(ctx).Concerns(tenant)
		return tenant, err
	default:
		return uuid.Nil, fault.NotFound("tenant", name)
	}
}

// A ScopedRequest names a tenant, or asks about all.
type ScopedRequest interface {
	GetTenant() string
	GetEveryone() bool
}

// TenantOrEveryone returns no tenant to an operator who asks for all.
func TenantOrEveryone(ctx context.Context, directory *auth.Directory, request ScopedRequest) (uuid.NullUUID, error) {
	switch {
	case !request.GetEveryone():
		tenant, err := TenantNamed(ctx, directory, request.GetTenant())
		return uuid.NullUUID{UUID: tenant, Valid: true}, err
	case request.GetTenant() != "":
		return uuid.NullUUID{}, fault.Invalid("everyone", "it cannot be set together with tenant")
	default:
		return uuid.NullUUID{}, auth.From(ctx).Require(spindlev1.AccessRole_ACCESS_ROLE_OPERATOR)
	}
}
