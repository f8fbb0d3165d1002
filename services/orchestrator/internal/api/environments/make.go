package environments

import (
	"context"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/admission"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
)

// Make makes a reservation's nth, with its set-up script held to the same policies as commands.
func (s Service) Make(ctx context.Context, reservation custody.Leftovers, nth int, agent string, spec *spindlev1.EnvironmentSpec) (custody.Environment, error) {
	setup := spec.GetSetup()
	if setup == nil {
		return s.Workspaces.Make(ctx, reservation, nth, agent, spec)
	}
	wanted := &spindlev1.Permissions{
		AllowedHosts: setup.GetAllowedHosts(), DeniedHosts: setup.GetDeniedHosts(), DeniedPaths: setup.GetDeniedPaths(), ReadOnlyPaths: setup.GetReadOnlyPaths(),
	}
	if spec.GetBound() != nil { // A managed workspace is still being made, so no mode protects it yet.
		wanted.SandboxMode = spindlev1.SandboxMode_SANDBOX_MODE_WORKSPACE_WRITE
	}
	granted, err := s.Settings.ConfineSetup(ctx, caller.Tenant(ctx), wanted)
	if err != nil {
		return custody.Environment{}, fault.Within("setup", err)
	}
	if err := admission.RefuseIfPaused(s.Tenants.Known(reservation.Tenant)); err != nil {
		return custody.Environment{}, err
	}
	done, err := s.Admission.AdmitSetup(ctx, reservation.Tenant, caller.Quotas(ctx))
	if err != nil {
		return custody.Environment{}, err
	}
	defer done()
	confined := sandbox.WithoutArchive(spec)
	confined.Source = spec.GetSource()
	confined.Setup.DeniedHosts, confined.Setup.DeniedPaths, confined.Setup.ReadOnlyPaths = granted.GetDeniedHosts(), granted.GetDeniedPaths(), granted.GetReadOnlyPaths()
	return s.Workspaces.Make(ctx, reservation, nth, agent, confined)
}
