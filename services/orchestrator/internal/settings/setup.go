package settings

import (
	"context"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

// CheckSetupHosts refuses hosts for a set-up script that no thread of the tenant could be allowed.
// It returns those that the operator and the tenant deny to all.
func (r *Resolver) CheckSetupHosts(ctx context.Context, tenantID uuid.UUID, allowed []string) (denied []string, _ error) {
	request := Request{Tenant: tenantID, Thread: &spindlev1.Settings{Permissions: &spindlev1.Permissions{AllowedHosts: allowed}}}
	tenant, err := r.tenant(ctx, request)
	if err != nil {
		return nil, err
	}
	s, err := r.stack(ctx, request, tenant)
	if err != nil {
		return nil, err
	}
	c, err := s.compose()
	if err != nil {
		return nil, err
	}
	for _, o := range c.objections {
		if o.layer == spindlev1.Layer_LAYER_THREAD && o.field == hostsField {
			return nil, fault.Invalid("allowed_hosts", "%s", o.why)
		}
	}
	configuration, _ := c.result()
	return configuration.GetSettings().GetPermissions().GetDeniedHosts(), nil
}
