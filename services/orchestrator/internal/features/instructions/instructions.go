// Package instructions shows the model the user's own instructions and a project's AGENTS.md
// files. They are read once in each turn, and a change reaches the history as a new message.
package instructions

import (
	"context"
	"fmt"
	"strings"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/features/project"
)

const preamble = "These replace any given earlier. Where they differ, the later one wins."

// Register adds the fragment.
func Register(registry *extension.Registry) {
	registry.Fragments = append(registry.Fragments, extension.Fragment{
		Form:   extension.Form{Kind: "project_instructions", Role: spindlev1.Role_ROLE_USER, Marker: "INSTRUCTIONS", Heading: "# AGENTS.md instructions\n\n"},
		Render: render, Revocation: "The project has no AGENTS.md any more. Those given earlier no longer apply.",
	})
}

// inputs are all that a rendering depends on, besides the projects.
type inputs struct {
	user, names, cwd string
	budget           int
}

func render(ctx context.Context, turn *extension.Turn) (extension.Rendering, error) {
	names := project.Names(turn.Settings)
	given := inputs{user: turn.Settings.GetUserInstructions(), names: strings.Join(names, "/"), cwd: turn.Settings.GetCwd(), budget: project.Budget(turn.Settings)}
	return project.Derive(ctx, turn, given, func(projects []project.Project) (rendering extension.Rendering) {
		sections := []string{preamble}
		if user := strings.TrimSpace(given.user); user != "" {
			sections = append(sections, "From the user:\n\n"+user)
		}
		for _, each := range projects {
			sections = append(sections, report(each, choose(each.GetInstructions(), names, given.budget), &rendering)...)
		}
		if len(sections) > 1 {
			rendering.Text = strings.Join(sections, "\n\n")
		}
		return rendering
	})
}

// report adds a project's sources and warnings to a rendering, and returns a section for each file that is shown.
func report(of project.Project, files []*candidate, rendering *extension.Rendering) (sections []string) {
	environment := of.In.Environment()
	if problem := of.GetCwdError(); problem != "" {
		rendering.Warnings = append(rendering.Warnings,
			fmt.Sprintf("%s%s cannot be the working folder: %s. Make it a folder of the workspace, or change the setting cwd", environment.GetCwd(), of.Origin, problem))
	}
	for _, file := range files {
		name := file.GetPath() + of.Origin
		rendering.Sources = append(rendering.Sources, &spindlev1.InstructionSource{
			Path: file.GetPath(), EnvironmentId: environment.GetId(), Kind: "instructions",
			Use: file.use, Reason: file.reason, Size: file.GetSize(), UsedBytes: int64(len(file.text)),
		})
		if warning := file.warning(); warning != "" {
			rendering.Warnings = append(rendering.Warnings, name+" "+warning)
		}
		switch file.use {
		case used:
			sections = append(sections, fmt.Sprintf("From %s:\n\n%s", name, file.text))
		case cut:
			sections = append(sections, fmt.Sprintf("From %s:\n\n%s\n\n[There was no room here for the rest of this file.]", name, file.text))
		default:
		}
	}
	return sections
}
