package settings

import (
	"context"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

// ConfineSetup refuses permissions for a set-up script that no thread of the tenant could have.
// It returns them with all that the operator and the tenant deny to every thread.
func (r *Resolver) ConfineSetup(ctx context.Context, tenantID uuid.UUID, wanted *spindlev1.Permissions) (*spindlev1.Permissions, error) {
	if field, err := malformedPattern(wanted); err != nil {
		return nil, fault.Invalid(field, "%s", err)
	}
	request := Request{Tenant: tenantID, Thread: &spindlev1.Settings{Permissions: wanted}}
	c, err := r.composed(ctx, request)
	if err != nil {
		return nil, err
	}
	for _, o := range c.objections {
		if o.layer == spindlev1.Layer_LAYER_THREAD && o.field == hostsField {
			return nil, fault.Invalid("allowed_hosts", "%s", o.why)
		} else if o.layer == spindlev1.Layer_LAYER_THREAD && o.field == sandboxModeField {
			return nil, fault.Invalid("script", "it would write to a folder of the host: %s", o.why)
		}
	}
	return c.merged.GetPermissions(), nil
}
