package settings

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/config/settingsfile"
	"github.com/spindle/spindle/internal/hook"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

const projectHooksName = ".codex/" + settingsfile.HooksFileName

var (
	hooksField      = fieldAt("hooks")
	hookSwitchField = fieldAt("features.hooks")
)

var hookSources = map[spindlev1.Layer]spindlev1.HookSource{
	spindlev1.Layer_LAYER_OPERATOR: spindlev1.HookSource_HOOK_SOURCE_OPERATOR,
	spindlev1.Layer_LAYER_TENANT:   spindlev1.HookSource_HOOK_SOURCE_TENANT,
	spindlev1.Layer_LAYER_AGENT:    spindlev1.HookSource_HOOK_SOURCE_AGENT,
	spindlev1.Layer_LAYER_PROFILE:  spindlev1.HookSource_HOOK_SOURCE_PROFILE,
	spindlev1.Layer_LAYER_PROJECT:  spindlev1.HookSource_HOOK_SOURCE_PROJECT,
	spindlev1.Layer_LAYER_THREAD:   spindlev1.HookSource_HOOK_SOURCE_THREAD,
	spindlev1.Layer_LAYER_TURN:     spindlev1.HookSource_HOOK_SOURCE_THREAD,
}

// hookEntries gives each event an entry, and each hook its source. Only a project's keep their keys, and so need trust.
func hookEntries(by author, all []*spindlev1.Hook) (entries []*entry) {
	for event := hook.SessionStart; event <= hook.SessionEnd; event++ {
		some := &spindlev1.Settings{}
		for _, h := range all {
			if h.GetEvent() != event {
				continue
			}
			h = proto.CloneOf(h)
			if h.Source, h.Env, h.Footing, h.InstalledAsTrusted = hookSources[by.layer], nil, nil, false; by.layer != spindlev1.Layer_LAYER_PROJECT {
				h.Key = ""
			}
			some.Hooks = append(some.Hooks, h)
		}
		if value, has := hooksField.in(some); has {
			entries = append(entries, &entry{author: by, field: hooksField, key: hook.EventName(event), value: value})
		}
	}
	return entries
}

// confineHooks sets aside those that are switched off, or that a requirement rules out.
func (c *composition) confineHooks() {
	if len(c.merged.GetHooks()) == 0 {
		return
	}
	setAside := func(why string, object bool, match func(*entry) bool) {
		for _, e := range c.entries {
			if e.field != hooksField || e.setAside != "" || !match(e) {
				continue
			}
			if e.setAside = why; object {
				c.objections = append(c.objections, objection{e, why})
			}
		}
	}
	if HooksOff(c.merged) {
		setAside("switched off by "+c.holding(hookSwitchField, "").String(), false, func(e *entry) bool { return c.hooksOffSince(e.layer) })
	}
	if broken, is := firstBroken(c.requirements, func(r *spindlev1.Requirements) string {
		return unless(!r.GetAllowManagedHooksOnly(), "allow_managed_hooks_only")
	}); is {
		_, why := c.blame(broken)
		setAside(why, true, func(e *entry) bool { return e.layer >= spindlev1.Layer_LAYER_PROJECT })
	}
	if broken, is := firstBroken(c.requirements, demandsAsking); is { // A later layer's hook must not answer for the person.
		by, why := c.blame(broken)
		setAside(why, true, func(e *entry) bool { return e.layer > by.layer && e.key == hook.EventName(hook.PermissionRequest) })
	}
	c.gather(hooksField)
}

func checkHooks(layer *spindlev1.Settings) error {
	for i, h := range layer.GetHooks() {
		if err := hook.Check(h); err != nil {
			return fault.Invalid(fmt.Sprintf("hooks[%d]", i), "%v", err)
		}
	}
	return nil
}

func parseHooksFile(file *executorv1.ProjectFile) (projectFile, error) {
	hooks, warnings, err := settingsfile.ParseHooks(file.GetPath(), file.GetData())
	return projectFile{settings: &spindlev1.Settings{Hooks: hooks}, warnings: warnings}, err
}

// requireGuards fails a turn whose project has a broken file of hooks, if a guard in that file is trusted and would have run.
// Any other costs only itself.
func requireGuards(files []projectFile, without *spindlev1.Configuration) error {
	if HooksOff(without.GetSettings()) || slices.ContainsFunc(without.GetRequirements(), (*spindlev1.Requirements).GetAllowManagedHooksOnly) {
		return nil
	}
	states := without.GetSettings().GetHookStates()
	for _, file := range files {
		if file.source.GetUse() != spindlev1.InstructionUse_INSTRUCTION_USE_SKIPPED {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(states)) {
			if states[key].GetTrustedHash() != "" && !hook.Disabled(states[key]) && hook.IsKeyOfGuard(key, file.source.GetPath()) {
				return failTurn("%s. A hook in it guards an action, and is trusted: mend the file, or set enabled = false under [hooks.state.%q]", file.source.GetReason(), key)
			}
		}
	}
	return nil
}

// HooksOff reports whether the settings switch off the hooks that need trust.
func HooksOff(settings *spindlev1.Settings) bool {
	on, has := hookSwitchField.in(settings)
	return has && !on.Bool()
}

// DemandAsking reports whether any of some requirements has a person see every command.
func DemandAsking(requirements []*spindlev1.Requirements) bool {
	_, demanded := firstBroken(requirements, demandsAsking)
	return demanded
}

// demandsAsking names the requirement that has a person see every command, if there is one.
func demandsAsking(r *spindlev1.Requirements) string {
	policies := r.GetAllowedApprovalPolicies()
	lenient := func(policy spindlev1.ApprovalPolicy) bool {
		return policy != spindlev1.ApprovalPolicy_APPROVAL_POLICY_UNTRUSTED
	}
	return unless(len(policies) == 0 || slices.ContainsFunc(policies, lenient), "allowed_approval_policies")
}
