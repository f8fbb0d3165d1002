// Package briefing tells the model what its developer wants of it, which mode it works in, and that it has taken over from another.
package briefing

import (
	"fmt"
	"slices"
	"strings"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
)

const (
	developer = spindlev1.Role_ROLE_DEVELOPER

	planMode = `You are in plan mode, until a message like this one says otherwise. Your job is a plan, and not the change itself: the workspace is read-only, and a request to do something is a request to plan it.

Read the code first, and settle by looking whatever can be settled so. Ask the user only for what is theirs to decide. Then give one plan that another engineer could carry out with no further decisions: what changes and where, what stays as it is, and how the result is tested. Put it between a <proposed_plan> line and a </proposed_plan> line.`
	defaultMode = "Plan mode is over. Do what the user asks, and change files where that takes it."
)

// Register adds the fragments.
func Register(registry *extension.Registry) {
	registry.Fragments = append(registry.Fragments,
		extension.Fragment{Form: extension.Form{Kind: "model_switch", Role: developer, Marker: "model_switch"}, Render: extension.Plain(modelSwitch)},
		extension.Fragment{
			Form: extension.Form{Kind: "developer_instructions", Role: developer, Marker: "developer_instructions"}, Render: extension.Plain(instructions),
			Revocation: "The developer instructions given earlier no longer apply.",
		},
		extension.Fragment{Form: extension.Form{Kind: "mode", Role: developer, Marker: "collaboration_mode"}, Render: extension.Plain(mode), Revocation: defaultMode},
	)
}

func modelSwitch(turn *extension.Turn) string {
	if turn.EarlierModel == nil || turn.EarlierModel.GetModel() == turn.Model.GetName() {
		return ""
	}
	return fmt.Sprintf("The replies so far came from %s, and you, %s, take over here. Its tools may have differed: go by your own tools and instructions.",
		turn.EarlierModel.GetModel(), turn.Model.GetName())
}

func instructions(turn *extension.Turn) string {
	texts := []string{turn.Settings.GetDeveloperInstructions()}
	for _, requirements := range turn.Requirements {
		texts = append(texts, requirements.GetAdditionalDeveloperInstructions())
	}
	if texts = slices.DeleteFunc(texts, func(text string) bool { return strings.TrimSpace(text) == "" }); len(texts) == 0 {
		return ""
	}
	return "These replace any given earlier.\n\n" + strings.Join(texts, "\n\n")
}

func mode(turn *extension.Turn) string {
	if turn.Settings.GetMode() == spindlev1.Mode_MODE_PLAN {
		return planMode
	}
	return ""
}
