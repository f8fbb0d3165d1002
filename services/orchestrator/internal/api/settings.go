package api

import (
	"context"
	"path/filepath"
	"slices"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/session"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// checkLayer refuses what is wrong in a layer, or not the caller's to give, whatever the other layers have.
func checkLayer(ctx context.Context, layer *spindlev1.Settings) error {
	if err := settings.Validate(layer); err != nil {
		return err
	}
	return checkHostPaths(ctx, layer)
}

func checkHostPaths(ctx context.Context, layer *spindlev1.Settings) error {
	paths := slices.Concat(layer.GetPermissions().GetWritablePaths(), layer.GetPermissions().GetReadablePaths())
	for _, profile := range layer.GetPermissionProfiles() {
		paths = slices.Concat(paths, profile.GetPermissions().GetWritablePaths(), profile.GetPermissions().GetReadablePaths())
	}
	if slices.ContainsFunc(paths, func(name string) bool { return !filepath.IsLocal(name) }) && !auth.From(ctx).Allowance.GetHostFolders() {
		return fault.New(fault.KindForbidden, "the operator has not allowed this tenant host_folders, so its writable_paths and readable_paths must be relative, and within the workspace")
	}
	return nil
}

// checkSettings refuses now what would fail every turn later, or be set aside in it.
// `given` is what the caller has added to the layers.
func (s *threadService) checkSettings(ctx context.Context, layers settings.Request, given *spindlev1.Settings) error {
	err := checkLayer(ctx, given)
	if err == nil {
		layers.Tenant = auth.From(ctx).Tenant
		err = s.Settings.Check(ctx, layers, given)
	}
	return fault.Within("settings", blameProvider("model_provider", err))
}

// checkPermissions asks the executors whether they would make a layer's sandboxes.
func checkPermissions(ctx context.Context, of extension.Thread, layer *spindlev1.Settings) error {
	if layer.GetPermissions() == nil {
		return nil
	}
	for _, in := range of.Executor.Sandboxes(sandbox.Purpose{Permissions: layer.GetPermissions()}) {
		if err := in.Check(ctx); err != nil {
			return fault.Within("settings.permissions", err)
		}
	}
	return nil
}

// checkChange checks settings that come to a thread that exists, once `place` has put them among its layers.
func (s *threadService) checkChange(ctx context.Context, key thread.Key, given *spindlev1.Settings, place func(*settings.Request) error) error {
	current, err := s.Store.Thread(ctx, key)
	if err != nil {
		return err
	}
	layers := settings.Request{Blobs: s.Store.Blobs(key), Agent: current.GetAgent(), Thread: current.GetSettings()}
	if err := place(&layers); err != nil {
		return err
	}
	if err := s.checkSettings(ctx, layers, given); err != nil || given.GetPermissions() == nil {
		return err
	}
	preview, err := s.preview(ctx, key)
	if err != nil {
		return err
	}
	return checkPermissions(ctx, preview, given)
}

// preview returns what can be used of a thread without loading it.
func (s *threadService) preview(ctx context.Context, key thread.Key) (extension.Thread, error) {
	environments, err := s.Store.ThreadEnvironments(ctx, key)
	return s.Sessions.Preview(session.Draft{Key: key, Environments: environments}), err
}

// blameProvider makes the lookup of an unknown provider the fault of a request's field.
func blameProvider(field string, err error) error {
	if settings.IsUnknownProvider(err) {
		return fault.Invalid(field, "%s", err)
	}
	return err
}
