// Package systems tells the model of an environment's image and set-up script: what it may change
// outside the workspace, and how long that lasts.
package systems

import (
	"context"
	"fmt"
	"html"
	"slices"
	"strings"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// Register adds the fragment, which has no text for a thread with neither.
func Register(registry *extension.Registry) {
	registry.Fragments = append(registry.Fragments, extension.Fragment{
		Form: extension.Form{Kind: "system", Role: spindlev1.Role_ROLE_USER, Marker: "environment_system"}, Render: render,
	})
}

func render(_ context.Context, turn *extension.Turn) (extension.Rendering, error) {
	if !slices.ContainsFunc(turn.Environments, func(e *spindlev1.Environment) bool { return e.GetSystem() != nil }) {
		return extension.Rendering{}, nil
	}
	var forked bool
	err := turn.Journal.Read(func(log *thread.Log) { forked = log.Summary().GetFork() != nil })
	var lines []string
	for _, in := range turn.Sandboxes {
		if in.Environment().GetSystem() == nil {
			continue
		} else if len(turn.Sandboxes) > 1 {
			lines = append(lines, "In environment "+in.Environment().GetId()+":")
		}
		lines = append(lines, describe(in)...)
		if generation := in.Workspace().Environment().Workspace.GetGeneration(); forked || generation > 1 {
			// The text differs after each fork, move and revert, and so is said again.
			lines = append(lines, fmt.Sprintf("The environment was set up afresh for thread %s, generation %d, after a fork, a move or a revert. %s",
				turn.Key.ID, generation, losses(in.Environment())))
		}
	}
	return extension.Rendering{Text: strings.Join(lines, "\n")}, err
}

func losses(environment *spindlev1.Environment) string {
	if environment.GetSpec().GetImage() == nil {
		return "Your home folder has what the set-up script put there, and may have lost what you did."
	}
	return "All outside the workspace is as it was when the environment was made: packages that you installed before that, and your changes to your home folder, are gone."
}

func describe(in sandbox.Sandbox) (lines []string) {
	spec := in.Environment().GetSpec()
	if image := spec.GetImage(); image != nil {
		lines = append(lines, "Commands run in the image "+html.EscapeString(image.GetReference())+", with the variables that it and its ~/.bashrc set.")
		if permission.WritesImage(in.Environment(), in.Permissions()) {
			lines = append(lines, "You may change all its files, and so install packages. Only the workspace is saved: "+
				"other changes last until it is moved, forked or reverted, and you will be told if they are lost.")
		} else {
			lines = append(lines, "Its files are read-only, but for your home folder.")
		}
	}
	if spec.GetSetup() != nil {
		lines = append(lines, "A set-up script has already prepared the environment.")
	}
	return lines
}
