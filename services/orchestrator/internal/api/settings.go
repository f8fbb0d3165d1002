package api

import (
	"context"
	"errors"
	"slices"
	"strings"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/session"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// checkModel refuses now what would fail every turn later.
func (s *threadService) checkModel(ctx context.Context, chosen *spindlev1.Settings) error {
	if chosen.GetModel() == "" && chosen.GetModelProvider() == "" && chosen.GetReasoningEffort() == "" {
		return nil
	}
	effective := settings.Merge(s.Defaults, chosen)
	model, err := s.Sampler.Lookup(ctx, effective.GetModelProvider(), effective.GetModel())
	if err != nil {
		return blameProvider("settings.model_provider", err)
	}
	if effort, efforts := chosen.GetReasoningEffort(), model.GetReasoningEfforts(); effort != "" && model.GetKnown() && !slices.Contains(efforts, effort) {
		return fault.Invalid("settings.reasoning_effort", "%s takes one of: %s", model.GetName(), strings.Join(efforts, ", "))
	}
	return nil
}

func checkPermissions(ctx context.Context, of extension.Thread, permissions *spindlev1.Permissions) error {
	if permissions == nil {
		return nil
	}
	if len(permissions.GetWritablePaths())+len(permissions.GetReadablePaths()) > 0 && !auth.From(ctx).Operator {
		return fault.New(fault.KindForbidden, "writable_paths and readable_paths need an operator's key")
	}
	for _, in := range of.Executor.Sandboxes(sandbox.Purpose{Permissions: permissions}) {
		if err := in.Check(ctx); err != nil {
			return fault.Within("settings.permissions", err)
		}
	}
	return nil
}

func (s *threadService) checkSettingsChange(ctx context.Context, key thread.Key, change *spindlev1.Settings) error {
	if change == nil {
		return nil
	}
	current, err := s.Store.Thread(ctx, key)
	if err != nil {
		return err
	}
	if err := s.checkModel(ctx, settings.Merge(current.GetSettings(), change)); err != nil {
		return err
	}
	preview, err := s.preview(ctx, key)
	if err != nil {
		return err
	}
	return checkPermissions(ctx, preview, change.GetPermissions())
}

// preview returns what can be used of a thread without loading it.
func (s *threadService) preview(ctx context.Context, key thread.Key) (extension.Thread, error) {
	environments, err := s.Store.ThreadEnvironments(ctx, key)
	return s.Sessions.Preview(session.Draft{Key: key, Environments: environments}), err
}

// blameProvider makes the lookup of an unknown provider the fault of a request's field.
func blameProvider(field string, err error) error {
	if failure, ok := errors.AsType[*fault.Turn](err); ok && failure.Code == spindlev1.ErrorCode_ERROR_CODE_MODEL_NOT_FOUND {
		return fault.Invalid(field, "%s", failure.Message)
	}
	return err
}
