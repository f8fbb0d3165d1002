package api

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spindle/spindle/internal/hook"
	"github.com/spindle/spindle/internal/plugin"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

type hookService struct {
	spindlev1.UnimplementedHookServiceServer
	*Config
}

func (s *hookService) ListHooks(ctx context.Context, request *spindlev1.ListHooksRequest) (*spindlev1.ListHooksResponse, error) {
	layers := settings.Request{Tenant: auth.From(ctx).Tenant, Project: func(*spindlev1.Settings) settings.Project { return nil }}
	var unopened error
	done := func() {}
	defer func() { done() }()
	if request.GetThreadId() != "" {
		key := threadKey(ctx, request.GetThreadId())
		stored, err := s.Store.Thread(ctx, key)
		if err != nil {
			return nil, err
		}
		layers.Blobs, layers.Agent, layers.Thread = s.Store.Blobs(key), stored.GetAgent(), stored.GetSettings()
		layers.Project = func(soFar *spindlev1.Settings) (project settings.Project) {
			project, done, unopened = s.openProject(ctx, key, soFar.GetCwd())
			return project
		}
	}
	configuration, warnings, err := s.Settings.Resolve(ctx, layers)
	if failure, ok := errors.AsType[*fault.Turn](err); ok {
		err = fault.New(fault.KindConflict, "%s", failure.Message)
	}
	response := &spindlev1.ListHooksResponse{Warnings: warnings}
	hooks := slices.Clip(configuration.GetSettings().GetHooks())
	for _, each := range plugin.On(s.Executor.Library.Current(ctx, layers.Tenant.String()).Plugins, configuration.GetSettings()) {
		hooks = append(hooks, each.GetHooks()...)
	}
	for _, h := range hooks {
		response.Hooks = append(response.Hooks, hook.Judge(h, configuration.GetSettings().GetHookStates()))
	}
	return response, cmp.Or(unopened, err)
}

// openProject returns nil for a thread with no environment. Call done in any case.
func (s *hookService) openProject(ctx context.Context, key thread.Key, cwd string) (_ settings.Project, done func(), _ error) {
	sandboxes, err := s.onlookers(ctx, key, cwd)
	if err == nil && len(sandboxes) > 0 {
		if done, err = s.Admission.AdmitInspection(ctx, key, len(sandboxes), quotasOf(ctx)); err == nil {
			return sandboxes[0], done, nil
		}
	}
	return nil, func() {}, err
}

// bidFarewell lets extensions see the end of a thread that is about to be archived or deleted, if they have asked to, and returns their warnings.
func (c *Config) bidFarewell(ctx context.Context, key thread.Key) (warnings []string, _ error) {
	stored, err := c.Store.Thread(ctx, key)
	if err != nil || stored.GetFarewellSha256() == "" || stored.GetState() == spindlev1.ThreadState_THREAD_STATE_ARCHIVED {
		return nil, err
	}
	loaded, err := c.Sessions.Thread(ctx, key)
	if err != nil {
		return nil, err
	}
	for _, see := range c.Extensions.ThreadEnding {
		warnings = append(warnings, see(ctx, loaded, stored)...)
	}
	return warnings, nil
}
