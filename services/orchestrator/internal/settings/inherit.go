package settings

import (
	"context"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Inherit returns the configuration that a turn had under an earlier owner. It also has this
// node meet the tenant, whose allowance goes with the turn's calls as it is now.
func (r *Resolver) Inherit(ctx context.Context, request Request, sha256 string) (*spindlev1.Configuration, error) {
	configuration, err := Load(ctx, request.Blobs, sha256)
	if err == nil {
		_, err = r.Tenants.Get(ctx, request.Tenant, func() (*spindlev1.TenantConfiguration, error) { return configuration.GetTenant(), nil })
	}
	return configuration, err
}
