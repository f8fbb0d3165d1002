package tools

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spindle/spindle/internal/hook"
	"github.com/spindle/spindle/internal/plugin"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
)

func (s *server) ListHooks(ctx context.Context, request *spindlev1.ListHooksRequest) (*spindlev1.ListHooksResponse, error) {
	layers := settings.Request{Tenant: caller.Tenant(ctx)}
	var unopened error
	done := func() {}
	defer func() { done() }()
	if request.GetThreadId() != "" {
		key := caller.Thread(ctx, request.GetThreadId())
		stored, err := s.Store.Thread(ctx, key)
		if err != nil {
			return nil, err
		}
		layers = settings.RequestFor(key.Tenant, s.Store.Blobs(key), stored)
		layers.Project = func(soFar *spindlev1.Settings) settings.Project {
			sandboxes, leave, err := s.Inspector.ReadOnly(ctx, key, soFar.GetCwd())
			if unopened = err; err != nil {
				return nil
			}
			if done = leave; len(sandboxes) == 0 {
				return nil
			}
			return sandboxes[0]
		}
	}
	configuration, warnings, err := s.Settings.Resolve(ctx, layers)
	if failure, ok := errors.AsType[*fault.Turn](err); ok {
		err = fault.New(fault.KindConflict, "%s", failure.Message)
	}
	response := &spindlev1.ListHooksResponse{Warnings: warnings}
	hooks := slices.Clip(configuration.GetSettings().GetHooks())
	for _, each := range plugin.On(s.Library.Current(ctx, layers.Tenant.String()).Plugins, configuration.GetSettings()) {
		hooks = append(hooks, each.GetHooks()...)
	}
	for _, h := range hooks {
		response.Hooks = append(response.Hooks, hook.Judge(h, configuration.GetSettings().GetHookStates()))
	}
	return response, cmp.Or(unopened, err)
}
