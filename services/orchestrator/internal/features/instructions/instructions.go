// Package instructions shows the model a project's AGENTS.md files. They are read
// once in each turn, and a change reaches the history as a new message.
package instructions

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/spindle/spindle/internal/text"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
)

const (
	// budgetBytes is shared by the files of one environment, nearest first.
	budgetBytes = 32 << 10
	// readBytes holds a whole budget of UTF-16 with CRLF.
	readBytes = 4*budgetBytes + 2

	heading = "# AGENTS.md instructions\n\n"
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

type noteKey struct{}

// Register adds the fragment.
func Register(registry *extension.Registry) {
	registry.Fragments = append(registry.Fragments, extension.Fragment{
		Form:   extension.Form{Kind: "project_instructions", Role: spindlev1.Role_ROLE_USER, Marker: "INSTRUCTIONS", Heading: heading},
		Render: render, Revocation: "The project has no AGENTS.md any more. Those given earlier no longer apply.",
	})
}

func render(ctx context.Context, turn *extension.Turn) (rendering extension.Rendering, _ error) {
	if earlier, ok := turn.Notes.Load(noteKey{}); ok {
		return earlier.(extension.Rendering), nil
	}
	var sections []string
	for _, in := range turn.Sandboxes {
		files, err := in.ReadInstructions(ctx, readBytes)
		if err != nil {
			return rendering, err
		}
		origin := ""
		if len(turn.Sandboxes) > 1 {
			origin = " in environment " + in.Environment().GetId()
		}
		found, warnings := fit(files, origin)
		sections, rendering.Warnings = append(sections, found...), append(rendering.Warnings, warnings...)
	}
	if len(sections) > 0 {
		rendering.Text = "These replace any given earlier. Where they differ, the later file wins.\n\n" + strings.Join(sections, "\n\n")
	}
	turn.Notes.Store(noteKey{}, rendering)
	return rendering, nil
}

// fit returns a section for each file, outermost first. If they do not all fit, the outermost are the ones cut.
func fit(files []*executorv1.ProjectFile, origin string) (sections, warnings []string) {
	budget := budgetBytes
	for _, file := range slices.Backward(files) {
		warn := func(problem string) { warnings = append(warnings, file.GetPath()+origin+" "+problem) }
		if file.GetError() != "" {
			warn("was left out: " + file.GetError())
			continue
		}
		decoded, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), file.GetData()) // It replaces what it cannot decode.
		whole := strings.TrimSpace(lineEnds.Replace(text.FromBytes(decoded)))
		kept := text.Head(whole, budget)
		if len(kept) < len(whole) {
			warn(fmt.Sprintf("was cut to %d bytes: the AGENTS.md files of a folder may have %d KiB together", len(kept), budgetBytes>>10))
		}
		if strings.ContainsRune(kept, utf8.RuneError) {
			warn("is not UTF-8, so some of its characters were replaced")
		}
		if budget -= len(kept); kept != "" {
			sections = slices.Insert(sections, 0, fmt.Sprintf("From %s%s:\n\n%s", file.GetPath(), origin, kept))
		}
	}
	return sections, warnings
}
