package thread

import (
	"context"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/egress"
	"github.com/spindle/spindle/services/executor/internal/replica"
)

// A visit is one request's use of a workspace. Its site must be released.
type visit struct {
	*thread
	scope  *executorv1.Scope
	site   replica.Site
	client egress.Client
}

// visit may have to restore the workspace. One that cannot be had here holds no slot.
func (t *thread) visit(ctx context.Context, scope *executorv1.Scope) (*visit, error) {
	workspace := scope.GetWorkspace()
	site, err := t.registry.config.Replicas.Use(ctx, t.key.tenant, workspace)
	if err != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.hold.drop(upTo(workspace.GetId(), workspace.GetGeneration()))
		return nil, err
	}
	return &visit{t, scope, site, t.clientOf(scope)}, nil
}

func (t *thread) clientOf(scope *executorv1.Scope) egress.Client {
	return egress.ClientOf(t.registry.config.Vault.Tenant(t.key.tenant), scope)
}

// serve is the frame of every request that needs the scope's workspace, and is no call.
func serve[Response any](ctx context.Context, r *Registry, scope *executorv1.Scope, admit func(*hold, *executorv1.Scope), do func(*visit) (Response, error)) (none Response, err error) {
	t, err := r.inScope(scope, func(t *thread) error {
		admit(&t.hold, scope)
		return nil
	})
	if err != nil {
		return none, err
	}
	defer t.leave()
	v, err := t.visit(ctx, scope)
	if err != nil {
		return none, err
	}
	defer v.site.Release()
	return do(v)
}

// inBox serves a request in the scope's sandbox.
func inBox[Response any](ctx context.Context, r *Registry, scope *executorv1.Scope, admit func(*hold, *executorv1.Scope), do func(*box) (Response, error)) (Response, error) {
	return serve(ctx, r, scope, admit, func(v *visit) (none Response, err error) {
		b, err := v.box(ctx)
		if err != nil {
			return none, err
		}
		return do(b)
	})
}

// takeUnlessEnded holds the workspace for a request whose caller still waits. Otherwise its FinishTurn may have overtaken it.
func takeUnlessEnded(ctx context.Context) func(*hold, *executorv1.Scope) {
	return func(h *hold, scope *executorv1.Scope) {
		if ctx.Err() == nil {
			h.take(scope)
		}
	}
}
