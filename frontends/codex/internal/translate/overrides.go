package translate

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A Change is what a request's overrides come to.
type Change struct {
	// Settings has only those that differ from the thread's, and is nil if none does.
	Settings *spindlev1.Settings
	// Ignored names what was asked for and has no effect.
	Ignored []string
}

// Start returns the settings of a new thread. As in Codex, it asks its user unless told not to.
func (c *Catalog) Start(asked *wire.Overrides) (Change, error) {
	change, err := c.change(nil, asked, asked.Cwd)
	change.Settings = cmp.Or(change.Settings, &spindlev1.Settings{})
	change.Settings.Attended = cmp.Or(change.Settings.Attended, new(true))
	return change, err
}

// Change compares overrides with a thread's settings.
func (c *Catalog) Change(thread *spindlev1.Thread, asked *wire.Overrides) (Change, error) {
	cwd, err := askedCwd(thread, asked.Cwd)
	if err != nil {
		return Change{}, err
	}
	change, err := c.change(thread, asked, cwd)
	if cwd != Cwd(thread) {
		change.Settings = cmp.Or(change.Settings, &spindlev1.Settings{})
		change.Settings.Cwd = cwd
	}
	return change, err
}

func askedCwd(thread *spindlev1.Thread, asked string) (string, error) {
	cwd, environments := path.Clean(asked), thread.GetEnvironments()
	switch {
	case asked == "" || cwd == Cwd(thread):
		return Cwd(thread), nil
	case len(environments) == 0:
		return "", fmt.Errorf("this thread has no workspace, and cannot move to %q: start a new thread there", asked)
	case cwd == boundCwd(thread):
		return environments[0].GetCwd(), nil
	case !strings.HasPrefix(cwd+"/", environments[0].GetRoot()+"/"):
		return "", fmt.Errorf("this thread works within %s and cannot move to %q: start a new thread there", environments[0].GetRoot(), asked)
	}
	return cwd, nil
}

// boundCwd is the folder as it was asked for, perhaps through a link.
func boundCwd(thread *spindlev1.Thread) string {
	for _, environment := range thread.GetEnvironments() {
		if bound := environment.GetSpec().GetBound(); bound != nil {
			return path.Clean(bound.GetCwd())
		}
	}
	return ""
}

func (c *Catalog) change(thread *spindlev1.Thread, asked *wire.Overrides, cwd string) (Change, error) {
	config, err := readConfig(asked.Config)
	if err != nil {
		return Change{}, err
	}
	asked = config.under(asked)
	current := c.Settings(thread)
	settings := c.changeModel(thread, current, asked)
	if err := c.changeSandbox(settings, thread, asked, &config, cwd); err != nil {
		return Change{}, err
	}
	rest, err := plainSettings(asked, config.settings, current)
	if err != nil {
		return Change{}, err
	}
	proto.Merge(settings, unlike(rest, thread.GetSettings()))
	if proto.Size(settings) == 0 {
		settings = nil
	}
	return Change{Settings: settings, Ignored: append(ignored(asked, cwd), config.ignored...)}, nil
}

// plainSettings adds to those of a request's config the parameters that need no thought of the model or the sandbox.
func plainSettings(asked *wire.Overrides, settings *spindlev1.Settings, current wire.ThreadSettings) (_ *spindlev1.Settings, err error) {
	proto.Merge(settings, &spindlev1.Settings{BaseInstructions: asked.BaseInstructions, DeveloperInstructions: asked.DeveloperInstructions})
	switch mode := asked.CollaborationMode; {
	case mode == nil || mode.Mode == current.CollaborationMode.Mode:
	case mode.Mode == "plan":
		settings.Mode = spindlev1.Mode_MODE_PLAN
	case mode.Mode == "default":
		settings.Mode = spindlev1.Mode_MODE_DEFAULT
	default:
		return nil, fmt.Errorf("the collaboration mode %q is not supported: use default or plan", mode.Mode)
	}
	if err := changeReviewer(settings, asked.ApprovalsReviewer, current.ApprovalsReviewer); err != nil {
		return nil, err
	}
	if asked.ApprovalPolicy != nil {
		settings.Approvals, err = approvals(asked.ApprovalPolicy)
	}
	return settings, err
}

// unlike removes from settings the fields that a thread has already.
func unlike(settings, own *spindlev1.Settings) *spindlev1.Settings {
	held := own.ProtoReflect()
	for field, value := range settings.ProtoReflect().Range {
		if held.Has(field) && held.Get(field).Equal(value) {
			settings.ProtoReflect().Clear(field)
		}
	}
	return settings
}

func (c *Catalog) changeModel(thread *spindlev1.Thread, current wire.ThreadSettings, asked *wire.Overrides) *spindlev1.Settings {
	model, effort := cmp.Or(asked.Model, current.Model), asked.Effort
	if mode := asked.CollaborationMode; mode != nil {
		model, effort = cmp.Or(mode.Settings.Model, model), cmp.Or(mode.Settings.ReasoningEffort, effort)
	}
	efforts, kept := c.model(model).GetReasoningEfforts(), c.effort(model, thread.GetSettings().GetReasoningEffort())
	switch {
	case effort == kept, effort == noEffort && len(efforts) == 0:
		effort = ""
	case effort == "" && model != current.Model && !slices.Contains(efforts, kept):
		effort = c.model(model).GetDefaultReasoningEffort()
	}
	settings := &spindlev1.Settings{ReasoningEffort: effort}
	if model != current.Model {
		settings.Model = model
	}
	if asked.ModelProvider != current.ModelProvider {
		settings.ModelProvider = asked.ModelProvider
	}
	return settings
}

// ignored passes over a value that asks for what Spindle does anyway.
func ignored(asked *wire.Overrides, cwd string) (names []string) {
	note := func(name string, given wire.Given) {
		if given {
			names = append(names, name)
		}
	}
	other := func(value, usual string) wire.Given { return value != "" && value != usual }
	note("collaborationMode.settings.developer_instructions", asked.CollaborationMode != nil && asked.CollaborationMode.Settings.DeveloperInstructions)
	note("experimentalRawEvents", asked.ExperimentalRawEvents)
	note("multiAgentMode", asked.MultiAgentMode)
	note("personality", other(asked.Personality, "none"))
	note("runtimeWorkspaceRoots", len(without(asked.RuntimeWorkspaceRoots, cwd)) > 0)
	note("selectedCapabilityRoots", asked.SelectedCapabilityRoots)
	note("serviceTier", other(asked.ServiceTier, "default") || other(asked.ServiceTierForTurn, "default"))
	note("summary", other(asked.Summary, "auto"))
	return names
}
