package main

import (
	"context"
	"fmt"

	"github.com/spindle/spindle/client"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// limitsConfig follows providerConfig. With the allowance, it turns on every limit, each too high for a workload to reach.
const limitsConfig = `max_concurrent_requests = 10000
models."` + modelName + `".prices = { input = 5, output = 30 }
models."` + scriptModel + `".prices = { input = 5, output = 30 }

[limits]
turn_usd = 100000
thread_usd = 1000000
`

func (o *options) limits(sys system) bool { return sys.name == spindleName && !o.unlimited }

// setAllowance gives the operator's tenant its quotas and its budget.
func (s *server) setAllowance(ctx context.Context) error {
	api, err := client.New(s.address, s.key)
	if err != nil {
		return err
	}
	defer api.Close()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	tenant, err := api.Tenants.GetTenant(ctx, &spindlev1.GetTenantRequest{Tenant: "default"})
	if err != nil {
		return fmt.Errorf("read the allowance: %w", err)
	}
	allowance := &spindlev1.Allowance{
		HostFolders: tenant.GetAllowance().GetHostFolders(),
		Quotas:      &spindlev1.Quotas{RequestsPerMinute: 10_000_000, RunningTurns: 10_000, Sandboxes: 10_000, StorageBytes: 1 << 40},
		Budget:      &spindlev1.TenantBudget{Tokens: 1e13, Usd: 1e8},
	}
	if _, err := api.Tenants.UpdateTenant(ctx, &spindlev1.UpdateTenantRequest{Tenant: tenant.GetName(), Allowance: allowance}); err != nil {
		return fmt.Errorf("set quotas and budgets: %w", err)
	}
	return nil
}
