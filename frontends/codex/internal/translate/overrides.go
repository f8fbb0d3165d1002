package translate

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"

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
	change.Settings.AskUser = cmp.Or(change.Settings.AskUser, new(true))
	change.Settings.Approvals = cmp.Or(change.Settings.GetApprovals(), &spindlev1.Approvals{Policy: spindlev1.ApprovalPolicy_APPROVAL_POLICY_ON_REQUEST})
	return change, err
}

// Change compares overrides with a thread's settings.
func (c *Catalog) Change(thread *spindlev1.Thread, asked *wire.Overrides) (Change, error) {
	cwd := Cwd(thread)
	if asked.Cwd != "" && path.Clean(asked.Cwd) != cwd && path.Clean(asked.Cwd) != boundCwd(thread) {
		return Change{}, fmt.Errorf("this thread works in %s and cannot move to %q: start a new thread there", cwd, asked.Cwd)
	}
	return c.change(thread, asked, cwd)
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
	current := c.Settings(thread)
	settings, err := c.changeModel(thread, current, asked, config)
	if err != nil {
		return Change{}, err
	}
	policy, err := askedPolicy(asked, current.SandboxPolicy)
	if err != nil {
		return Change{}, err
	}
	if settings.Permissions, err = changePermissions(c.permissions(thread), config.applyTo(policy), cwd); err != nil {
		return Change{}, err
	}
	if asked.ApprovalPolicy != nil {
		if settings.Approvals, err = approvals(asked.ApprovalPolicy); err != nil {
			return Change{}, err
		}
		if proto.Equal(settings.GetApprovals(), thread.GetSettings().GetApprovals()) {
			settings.Approvals = nil
		}
	}
	if config.askUser != nil && (thread == nil || *config.askUser != thread.GetSettings().GetAskUser()) {
		settings.AskUser = config.askUser
	}
	if proto.Size(settings) == 0 {
		settings = nil
	}
	return Change{Settings: settings, Ignored: append(ignored(asked, cwd), config.ignored...)}, nil
}

func (c *Catalog) changeModel(thread *spindlev1.Thread, current wire.ThreadSettings, asked *wire.Overrides, config config) (*spindlev1.Settings, error) {
	model, effort := cmp.Or(asked.Model, config.model, current.Model), cmp.Or(asked.Effort, config.effort)
	if mode := asked.CollaborationMode; mode != nil {
		if mode.Mode != "default" {
			return nil, errors.New("only the default collaboration mode is supported: ask for a plan in your message instead")
		}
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
	return settings, nil
}

// ignored passes over a value that asks for what Spindle does anyway.
func ignored(asked *wire.Overrides, cwd string) (names []string) {
	note := func(name string, given wire.Given) {
		if given {
			names = append(names, name)
		}
	}
	other := func(value, usual string) wire.Given { return value != "" && value != usual }
	note("approvalsReviewer", other(asked.ApprovalsReviewer, "user"))
	note("baseInstructions", asked.BaseInstructions)
	note("developerInstructions", asked.DeveloperInstructions || asked.CollaborationMode != nil && asked.CollaborationMode.Settings.DeveloperInstructions)
	note("experimentalRawEvents", asked.ExperimentalRawEvents)
	note("multiAgentMode", asked.MultiAgentMode)
	note("personality", other(asked.Personality, "none"))
	note("runtimeWorkspaceRoots", len(without(asked.RuntimeWorkspaceRoots, cwd)) > 0)
	note("selectedCapabilityRoots", asked.SelectedCapabilityRoots)
	note("serviceTier", other(asked.ServiceTier, "default") || other(asked.ServiceTierForTurn, "default"))
	note("summary", other(asked.Summary, "auto"))
	return names
}
