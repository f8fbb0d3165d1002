package sandbox

import (
	"context"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/placement"
)

// Purge takes all that deleted tenants have off one executor.
func (c *Client) Purge(ctx context.Context, from placement.Executor, request *executorv1.PurgeTenantsRequest) error {
	return from.Do(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, c.TreeTimeout)
		defer cancel()
		_, err := from.RPC.PurgeTenants(ctx, request)
		return err
	})
}
