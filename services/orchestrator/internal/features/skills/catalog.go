package skills

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/spindle/spindle/internal/skill"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/prompt"
)

const (
	// The catalog's lines may take this share of the context window, or these bytes if that is not known.
	windowShare        = 50
	defaultBudgetBytes = 8000

	// These stand for a budget where there is to be no catalog.
	switchedOff, noSandbox = -1, -2

	preamble = `A skill is a folder of instructions for one kind of task. This list replaces any given earlier.

When a task fits a skill's description, read the whole of its file before you begin, and follow it. A skill that the user names is shown to you in full, and applies to that request. Paths in a skill are relative to its folder. Read the files that it names only as you need them, and run its scripts rather than write your own.

`
)

// budgetOf is in bytes.
func budgetOf(turn *extension.Turn) int {
	settings := turn.Settings.GetSkills()
	switch {
	case settings != nil && settings.IncludeInstructions != nil && !settings.GetIncludeInstructions():
		return switchedOff
	case len(turn.Sandboxes) == 0:
		return noSandbox
	}
	window := cmp.Or(int(turn.Settings.GetModelContextWindow()), int(turn.Model.GetContextWindow()))
	return cmp.Or(prompt.BytesPerToken*cmp.Or(int(settings.GetMaxContextTokens()), window/windowShare), defaultBudgetBytes)
}

// unlisted says why a skill has no place in a catalog of any size.
func (e entry) unlisted(budget int) string {
	switch {
	case e.disabled:
		return "skills.disabled names it"
	case budget == switchedOff:
		return "skills.include_instructions is false, so only a mention gives it to the model"
	case budget == noSandbox:
		return "the thread has no environment to read it in, so only a mention gives it to the model"
	case e.GetExplicitOnly():
		return "its allow_implicit_invocation is false, so only a mention gives it to the model"
	}
	return ""
}

// line has at most so many characters of the description.
func (e entry) line(chars int) string {
	description := skill.Shorten(e.GetDescription(), chars)
	if description != "" {
		description = ": " + description
	}
	return "- " + e.GetName() + description + " (file: " + strings.ReplaceAll(e.GetPath(), "\n", `\n`) + e.origin + ")\n"
}

// fit returns how many characters each description may keep, and how many of the skills then have room.
// It shortens all alike, and leaves out the last skills only once no description is left.
func fit(listed []entry, budget int) (chars, count int) {
	room := func(chars int) int {
		left := budget
		for i, each := range listed {
			if left -= len(each.line(chars)); left < 0 {
				return i
			}
		}
		return len(listed)
	}
	longest := 0
	for _, each := range listed {
		longest = max(longest, len(each.GetDescription()))
	}
	if room(longest) == len(listed) {
		return longest, len(listed)
	}
	chars = sort.Search(longest, func(chars int) bool { return room(chars+1) < len(listed) })
	return chars, room(chars)
}

func (v inventory) render(budget int) (rendering extension.Rendering) {
	chars, room := fit(slices.DeleteFunc(slices.Clone(v.entries), func(e entry) bool { return e.unlisted(budget) != "" }), budget)
	limit := fmt.Sprintf("the catalog of skills may have %d tokens: raise skills.max_context_tokens, or disable some", budget/prompt.BytesPerToken)
	var lines strings.Builder
	omitted := 0
	for _, each := range v.entries {
		source := skippedSource(each.GetPath(), each.GetEnvironmentId(), each.unlisted(budget))
		source.Size, rendering.Sources = each.GetSize(), append(rendering.Sources, source)
		switch {
		case source.GetReason() != "":
		case room == 0:
			source.Reason = limit
			omitted++
		default:
			line := each.line(chars)
			lines.WriteString(line)
			source.Use, source.UsedBytes, room = spindlev1.InstructionUse_INSTRUCTION_USE_USED, int64(len(line)), room-1
			if utf8.RuneCountInString(each.GetDescription()) > chars {
				source.Use, source.Reason = spindlev1.InstructionUse_INSTRUCTION_USE_CUT, limit
			}
		}
	}
	if omitted > 0 {
		rendering.Warnings = append(rendering.Warnings, fmt.Sprintf("the model is not told of %d of its skills, because %s", omitted, limit))
	}
	if lines.Len() > 0 {
		rendering.Text = preamble + strings.TrimSuffix(lines.String(), "\n")
	}
	v.reportProblems(&rendering)
	return rendering
}

func (v inventory) reportProblems(rendering *extension.Rendering) {
	for _, each := range v.problems {
		rendering.Warnings = append(rendering.Warnings, each.GetPath()+each.origin+" "+each.GetMessage())
		if !each.minor {
			rendering.Sources = append(rendering.Sources, skippedSource(each.GetPath(), each.GetEnvironmentId(), strings.TrimPrefix(each.GetMessage(), leftOut)))
		}
	}
}

func skippedSource(path, environmentID, reason string) *spindlev1.InstructionSource {
	return &spindlev1.InstructionSource{Path: path, EnvironmentId: environmentID, Kind: "skill", Use: spindlev1.InstructionUse_INSTRUCTION_USE_SKIPPED, Reason: reason}
}
