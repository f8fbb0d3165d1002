// Package systems tells the model of an environment's image and set-up script: what it may change
// outside the workspace, and how long that lasts.
package systems

import (
	"context"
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
	var lines []string
	for _, in := range turn.Sandboxes {
		if in.Environment().GetSystem() == nil {
			continue
		} else if len(turn.Sandboxes) > 1 {
			lines = append(lines, "In environment "+in.Environment().GetId()+":")
		}
		lines = append(lines, describe(in)...)
	}
	var forked bool
	err := turn.Journal.Read(func(log *thread.Log) { forked = log.Summary().GetFork() != nil })
	if forked { // With its id, a fork of a fork is told again.
		lines = append(lines, "This thread was forked here, as "+turn.Key.ID.String()+". It has the workspace, but none of the packages, "+
			"home files or other changes outside it that were made before the fork, beyond the image's and the set-up script's own.")
	}
	return extension.Rendering{Text: strings.Join(lines, "\n")}, err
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
