package sandbox

import (
	"context"
	"time"

	"github.com/google/uuid"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// forgetTimeout is short, because a thread's deletion waits for it.
const forgetTimeout = 2 * time.Second

// Network is where a Client learns of tenants' secrets, of which it never sees a value.
type Network struct {
	// Tenant returns a tenant's configuration, or nil, without waiting.
	Tenant   func(uuid.UUID) *spindlev1.TenantConfiguration
	Operator *spindlev1.Requirements
	Vault    metadatav1.VaultServiceClient
}

func (c *Client) egress(tenant uuid.UUID, threadID, agent string) *executorv1.Egress {
	known := c.Network.Tenant(tenant)
	forbids := func(r *spindlev1.Requirements) bool { return r != nil && r.AllowNetwork != nil && !r.GetAllowNetwork() }
	return &executorv1.Egress{
		ThreadId: threadID, Agent: agent, SecretsRevision: known.GetSecretsRevision(),
		Offline: forbids(c.Network.Operator) || forbids(known.GetPolicy().GetRequirements()),
	}
}

// ForgetSecrets deletes those of a thread that is gone. For a tenant that is known to have none, an outage is no failure.
func (c *Client) ForgetSecrets(ctx context.Context, tenant, threadID uuid.UUID) error {
	ctx, cancel := context.WithTimeout(ctx, forgetTimeout)
	defer cancel()
	_, err := c.Network.Vault.RemoveSecrets(ctx, &metadatav1.RemoveSecretsRequest{TenantId: tenant.String(), ThreadId: threadID.String()})
	if known := c.Network.Tenant(tenant); known != nil && known.GetSecretsRevision() == 0 {
		return nil
	}
	return err
}
