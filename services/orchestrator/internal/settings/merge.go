// Package settings works out a turn's configuration from its layers.
package settings

import (
	"slices"

	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Merge lays each layer over those before it, field by field. The result shares their lists.
func Merge(layers ...*spindlev1.Settings) *spindlev1.Settings {
	l := newLedger()
	for _, layer := range layers {
		l.apply(author{}, layer.GetClear(), entriesOf(author{}, layer))
	}
	return l.merged
}

// Amend returns a layer with each field replaced, whole, that a change has. What the change
// clears goes from the layer too, as do the token limits of a model that the change replaces.
func Amend(layer, change *spindlev1.Settings) *spindlev1.Settings {
	amended := &spindlev1.Settings{}
	proto.Merge(amended, layer)
	for _, f := range fields {
		if slices.ContainsFunc(change.GetClear(), f.within) {
			f.clear(amended)
		}
	}
	if model := change.GetModel(); model != "" && model != layer.GetModel() {
		amended.ModelContextWindow, amended.ModelAutoCompactTokenLimit = 0, 0
	}
	for descriptor, value := range change.ProtoReflect().Range {
		amended.ProtoReflect().Set(descriptor, value)
	}
	amended.Clear = slices.Compact(slices.Sorted(slices.Values(slices.Concat(layer.GetClear(), change.GetClear()))))
	return amended
}

// Brief returns settings without their long texts and lists.
func Brief(settings *spindlev1.Settings) *spindlev1.Settings {
	brief := proto.CloneOf(settings)
	if brief != nil {
		brief.BaseInstructions, brief.DeveloperInstructions, brief.UserInstructions, brief.CompactPrompt = "", "", "", ""
		brief.Rules, brief.PermissionProfiles, brief.Hooks, brief.HookStates, brief.Checks = nil, nil, nil, nil, nil
		brief.ClientTools, brief.McpServers, brief.Plugins = nil, nil, nil
		if brief.GetAutoReview() != nil {
			brief.AutoReview.Policy = ""
		}
		if brief.GetAgents() != nil {
			brief.Agents.Roles = nil
		}
	}
	return brief
}
