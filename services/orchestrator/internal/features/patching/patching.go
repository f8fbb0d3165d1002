// Package patching gives the model apply_patch, as a tool and as a heredoc in a command.
package patching

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
)

const (
	toolName          = "apply_patch"
	beginMarker       = "*** Begin Patch"
	endMarker         = "*** End Patch"
	environmentMarker = "*** Environment ID:"

	// maxShownDiffBytes bounds the hunks that one result keeps for display.
	maxShownDiffBytes = 512 << 10

	description = "Adds, changes, moves and deletes files. A patch applies wholly or not at all."

	// grammar takes the rule for what may stand between the first line and the operations.
	grammar = `start: "*** Begin Patch" NL %soperation+ "*** End Patch" NL?
operation: add | delete | update
add: "*** Add File: " REST NL ("+" REST? NL)+
delete: "*** Delete File: " REST NL
update: "*** Update File: " REST NL ("*** Move to: " REST NL)? (anchor | edit)* ("*** End of File" NL)?
anchor: "@@" (" " REST)? NL
edit: ("+" | "-" | " ") REST? NL
REST: /[^\n]+/
NL: "\n"
`
)

type patchArgs struct {
	Input string `json:"input" jsonschema:"The whole patch, from *** Begin Patch to *** End Patch."`
	extension.InEnvironment
}

// A Patch is a patch's text and where it applies.
type Patch struct {
	Text    string
	Workdir string
	// EnvironmentID is the default, which a line of the patch can override.
	EnvironmentID string
}

// Register offers the tool, as free text to models that can write that and as JSON to others.
func Register(registry *extension.Registry) {
	function := extension.NewFunction[patchArgs](toolName, description)
	plain := freeform("", "")
	selective := freeform(`("`+environmentMarker+` " REST NL)? `, ` To choose an environment, make "`+environmentMarker+` ID" the second line.`)

	registry.Tools = append(registry.Tools, func(turn *extension.Turn) []extension.Tool {
		if len(turn.Sandboxes) == 0 {
			return nil
		}
		spec := plain
		if !turn.Model.GetAcceptsFreeformTools() {
			spec = function.Spec(turn)
		} else if len(turn.Sandboxes) > 1 {
			spec = selective
		}
		runJSON := function.Bind(func(ctx context.Context, call extension.Call, args patchArgs) (*spindlev1.ToolResult, error) {
			return Apply(ctx, turn, call, Patch{Text: args.Input, EnvironmentID: args.EnvironmentID})
		})
		run := func(ctx context.Context, call extension.Call) (*spindlev1.ToolResult, error) {
			if call.GetFreeform() {
				return Apply(ctx, turn, call, Patch{Text: call.GetArguments()})
			}
			return runJSON(ctx, call)
		}
		return []extension.Tool{{Spec: spec, OnExecutor: true, Run: run}}
	})
}

func freeform(preamble, advice string) *samplerv1.Tool {
	return &samplerv1.Tool{
		Name:        toolName,
		Description: description + " Send the patch as plain text, not as JSON." + advice,
		Input:       &samplerv1.Tool_Grammar{Grammar: fmt.Sprintf(grammar, preamble)},
	}
}

// Apply applies a patch as a call's effect, and words the result.
func Apply(ctx context.Context, turn *extension.Turn, call extension.Call, patch Patch) (*spindlev1.ToolResult, error) {
	target, err := turn.Sandboxes.Select(cmp.Or(namedEnvironment(patch.Text), patch.EnvironmentID))
	if err != nil {
		return nil, err
	}
	if target, err = approve(ctx, turn, call, target, patch); err != nil {
		return nil, err
	}
	began := time.Now()
	changes, err := target.ApplyPatch(ctx, call.Effect(), patch.Text, patch.Workdir)
	if err != nil {
		return nil, fmt.Errorf("apply_patch failed: %w", err)
	}
	shown := 0
	for _, change := range changes {
		if shown += len(change.GetDiff()); shown > maxShownDiffBytes {
			change.Diff = ""
		}
	}
	result := extension.TextResult(summarize(changes, time.Since(began)))
	result.Detail = &spindlev1.ToolResult_Patch{Patch: &spindlev1.PatchResult{Changes: changes}}
	return result, nil
}

func namedEnvironment(patch string) string {
	_, body, _ := strings.Cut(patch, beginMarker)
	line, _, _ := strings.Cut(strings.TrimSpace(body), "\n")
	if id, named := strings.CutPrefix(line, environmentMarker); named {
		return strings.TrimSpace(id)
	}
	return ""
}

func summarize(changes []*spindlev1.FileChange, took time.Duration) string {
	var lines strings.Builder
	fmt.Fprintf(&lines, "Exit code: 0\nWall time: %.1f seconds\nOutput:\nSuccess. Updated the following files:\n", took.Seconds())
	for i, kind := range []spindlev1.FileChangeKind{
		spindlev1.FileChangeKind_FILE_CHANGE_KIND_ADD,
		spindlev1.FileChangeKind_FILE_CHANGE_KIND_UPDATE,
		spindlev1.FileChangeKind_FILE_CHANGE_KIND_DELETE,
	} {
		for _, change := range changes {
			if change.GetKind() == kind {
				fmt.Fprintf(&lines, "%c %s\n", "AMD"[i], cmp.Or(change.GetMovePath(), change.GetPath()))
			}
		}
	}
	return lines.String()
}
