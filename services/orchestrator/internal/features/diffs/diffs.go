// Package diffs reports what a turn has changed in its workspaces, and has those files checkpointed.
package diffs

import (
	"context"
	"unicode/utf8"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
)

// maxInlineBytes is the largest patch that a turn holds itself.
const maxInlineBytes = 256 << 10

// Register adds the hook.
func Register(registry *extension.Registry) {
	registry.TurnEnding = append(registry.TurnEnding, addDiffs)
}

func addDiffs(ctx context.Context, turn *extension.Turn, ending *extension.Ending) {
	if !ending.UsedExecutor {
		return
	}
	for _, used := range turn.Sandboxes {
		diff, err := take(ctx, turn, used)
		if err != nil {
			diff = &spindlev1.Diff{Warning: "the diff could not be taken: " + err.Error()}
		}
		if diff.GetFilesChanged() > 0 || diff.GetWarning() != "" {
			diff.EnvironmentId = used.Environment().GetId()
			ending.Record.Diffs = append(ending.Record.Diffs, diff)
		}
	}
}

func take(ctx context.Context, turn *extension.Turn, used sandbox.Sandbox) (*spindlev1.Diff, error) {
	changed, checkpoint, err := used.FinishTurn(ctx)
	if turn.BeginCheckpoint(checkpoint); err != nil {
		return nil, err
	}
	diff := &spindlev1.Diff{
		FilesChanged: changed.GetFilesChanged(), LinesAdded: changed.GetLinesAdded(), LinesRemoved: changed.GetLinesRemoved(),
		Warning: changed.GetWarning(),
	}
	if patch := changed.GetPatch(); len(patch) <= maxInlineBytes && utf8.Valid(patch) {
		diff.Patch = string(patch)
	} else {
		diff.Sha256, err = turn.Blobs.Put(ctx, patch)
	}
	return diff, err
}
