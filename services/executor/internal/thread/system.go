package thread

import (
	"context"

	"github.com/spindle/spindle/services/executor/internal/sandbox"
	"github.com/spindle/spindle/services/executor/internal/system"
)

// stay describes the visit to whatever gives it an image, or a set-up script's result.
func (v *visit) stay() system.Stay {
	workspace := v.scope.GetWorkspace()
	return system.Stay{
		Site: system.Site{Tenant: v.key.tenant, Allowance: v.scope.GetAllowance(), Mirrors: v.client.Mirrors, Environment: workspace.GetEnvironment(), Files: v.site.Files()},
		Dir:  homeDir(v.dir, workspace.GetId()), Generation: workspace.GetGeneration(),
		RestoreBare: func(ctx context.Context, dir string) error {
			return v.registry.config.Replicas.RestoreBare(ctx, v.key.tenant, workspace, dir)
		},
	}
}

// readySystem does the slow part of a first sandbox's start, and keeps that for the turn. A system that cannot be had here holds no slot.
func (v *visit) readySystem(ctx context.Context) error {
	workspace := v.scope.GetWorkspace()
	if workspace.GetEnvironment().GetSystem() == nil {
		return nil
	}
	release, err := v.registry.config.Systems.Ready(ctx, v.stay())
	v.mu.Lock()
	defer v.mu.Unlock()
	if err != nil {
		v.hold.drop(upTo(workspace.GetId(), workspace.GetGeneration()))
		return err
	}
	// A release may evict, which is too slow for the thread's lock.
	v.hold.keepWith(workspace, func() { v.registry.goroutines.Go(release) })
	return nil
}

// equip gives a sandbox its environment's system, if that has one. If it fails, the spec is released.
func (v *visit) equip(ctx context.Context, spec *sandbox.Spec, writable bool) error {
	if v.scope.GetWorkspace().GetEnvironment().GetSystem() == nil {
		return nil
	}
	err := v.registry.config.Systems.Equip(ctx, v.stay(), spec, writable)
	if err != nil {
		spec.Release()
	}
	return err
}
