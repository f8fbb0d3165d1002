// Package inspect lets a request into a thread's sandboxes, outside any turn and within its tenant's quota of them.
package inspect

import (
	"cmp"
	"context"
	"errors"
	"sync"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/admission"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/session"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// An Inspector loads the thread, so a request that uses one is forwarded to the thread's owner.
type Inspector struct {
	Store     *store.Store
	Sessions  *session.Registry
	Settings  *settings.Resolver
	Admission *admission.Gate
}

// ReadOnly returns a thread's sandboxes, in a working folder or else in the thread's own. Call done unless it fails.
func (i Inspector) ReadOnly(ctx context.Context, key thread.Key, cwd string) (_ sandbox.Set, done func(), _ error) {
	loaded, stored, err := i.load(ctx, key)
	if err != nil {
		return nil, nil, err
	}
	if len(loaded.Environments) > 0 && cwd != "" {
		if _, err := sandbox.WorkingFolder(loaded.Environments[0], cwd); err != nil {
			return nil, nil, fault.Invalid("cwd", "%v", err)
		}
	}
	set := loaded.Executor.Sandboxes(sandbox.Purpose{Permissions: &spindlev1.Permissions{SandboxMode: permission.ReadOnly}, Cwd: cmp.Or(cwd, stored.GetSettings().GetCwd())})
	done, err = i.Admission.AdmitInspection(ctx, key, len(set), caller.Quotas(ctx))
	return set, done, err
}

// LikelyTurn returns the settings and the sandboxes that a thread's next turn would have. Call done unless it fails.
func (i Inspector) LikelyTurn(ctx context.Context, key thread.Key) (_ *extension.Turn, done func(), _ error) {
	loaded, stored, err := i.load(ctx, key)
	if err != nil {
		return nil, nil, err
	}
	sandboxes := func(under *spindlev1.Settings) sandbox.Set {
		return loaded.Executor.Sandboxes(sandbox.PurposeOf(under, stored.GetAgent().GetName()))
	}
	if stored.GetState() != spindlev1.ThreadState_THREAD_STATE_RUNNING {
		for _, in := range sandboxes(nil) {
			in.Restock(ctx)
		}
	}
	layers := settings.RequestFor(key.Tenant, loaded.Blobs, stored)
	if len(loaded.Environments) > 0 {
		layers.Project = func(soFar *spindlev1.Settings) settings.Project { return sandboxes(soFar)[0] }
	}
	configuration, _, err := i.Settings.Resolve(ctx, layers)
	if failure, is := errors.AsType[*fault.Turn](err); is {
		return nil, nil, fault.New(fault.KindConflict, "the thread's settings cannot be used: %s", failure.Message)
	} else if err != nil {
		return nil, nil, err
	}
	done, err = i.Admission.AdmitInspection(ctx, key, len(loaded.Environments), caller.Quotas(ctx))
	return &extension.Turn{
		Thread: loaded, Settings: configuration.GetSettings(), Requirements: configuration.GetRequirements(), Tenant: configuration.GetTenant(),
		AgentName: stored.GetAgent().GetName(), Sandboxes: sandboxes(configuration.GetSettings()), Notes: &sync.Map{},
	}, done, err
}

// load also finds out where the thread's workspaces are now.
func (i Inspector) load(ctx context.Context, key thread.Key) (loaded extension.Thread, stored *spindlev1.Thread, err error) {
	if loaded, err = i.Sessions.Thread(ctx, key); err != nil {
		return loaded, nil, err
	}
	for _, in := range loaded.Executor.Sandboxes(sandbox.Purpose{}) {
		if err := in.Workspace().Refresh(ctx); err != nil {
			return loaded, nil, err
		}
	}
	stored, err = i.Store.Thread(ctx, key)
	return loaded, stored, err
}
