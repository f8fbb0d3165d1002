package api

import (
	"context"
	"slices"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
)

// makeEnvironment makes a reservation's nth, with its set-up script held to the same policies as commands.
func (c *Config) makeEnvironment(ctx context.Context, reservation custody.Leftovers, nth int, spec *spindlev1.EnvironmentSpec) (custody.Environment, error) {
	if hosts := spec.GetSetup().GetAllowedHosts(); len(hosts) > 0 {
		denied, err := c.Settings.CheckSetupHosts(ctx, auth.From(ctx).Tenant, hosts)
		if err != nil {
			return custody.Environment{}, fault.Within("setup", err)
		}
		source := spec.GetSource()
		spec = sandbox.WithoutArchive(spec)
		spec.Source = source
		spec.Setup.DeniedHosts = slices.Compact(slices.Sorted(slices.Values(append(spec.Setup.DeniedHosts, denied...))))
	}
	return c.Workspaces.Make(ctx, reservation, nth, spec)
}
