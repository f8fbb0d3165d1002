// Package diffs winds up a turn's work in its sandboxes, and reports what it changed there.
package diffs

import (
	"context"
	"time"
	"unicode/utf8"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
)

const (
	// maxInlineBytes is the largest patch that a turn holds itself.
	maxInlineBytes = 256 << 10
	releaseTimeout = time.Second
)

// Register adds the hooks.
func Register(registry *extension.Registry) {
	registry.StepStarted = append(registry.StepStarted, func(turn *extension.Turn, _ *extension.Request) { turn.Executor.ResultsCommitted() })
	registry.TurnEnding = append(registry.TurnEnding, windUp)
	registry.Cleanup = append(registry.Cleanup, release)
}

// release lets go of sandboxes in which a turn only read its instructions. There is no diff, so its end need not wait for this.
func release(ctx context.Context, turn *extension.Turn, ending *extension.Ending) {
	if ending.UsedExecutor {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	for _, held := range turn.Sandboxes {
		_, _ = held.FinishTurn(ctx) // A hold that stays runs out by itself.
	}
}

func windUp(ctx context.Context, turn *extension.Turn, ending *extension.Ending) {
	// First, so that nothing is still writing when the diff is taken.
	if len(ending.Abandoned) > 0 {
		if err := turn.Executor.Cancel(ctx, ending.Abandoned); err != nil {
			ending.Warnings = append(ending.Warnings, "the turn's commands may still be running: "+err.Error())
		}
	}
	if !ending.UsedExecutor {
		return
	}
	for _, used := range turn.Sandboxes {
		diff, err := take(ctx, used, turn.Blobs)
		if err != nil {
			diff = &spindlev1.Diff{Warning: "the diff could not be taken: " + err.Error()}
		}
		if diff.GetFilesChanged() > 0 || diff.GetWarning() != "" {
			diff.EnvironmentId = used.Environment().GetId()
			ending.Record.Diffs = append(ending.Record.Diffs, diff)
		}
	}
}

func take(ctx context.Context, used sandbox.Sandbox, blobs extension.Blobs) (*spindlev1.Diff, error) {
	changed, err := used.FinishTurn(ctx)
	if err != nil {
		return nil, err
	}
	diff := &spindlev1.Diff{
		FilesChanged: changed.GetFilesChanged(), LinesAdded: changed.GetLinesAdded(), LinesRemoved: changed.GetLinesRemoved(),
		Warning: changed.GetWarning(),
	}
	if patch := changed.GetPatch(); len(patch) <= maxInlineBytes && utf8.Valid(patch) {
		diff.Patch = string(patch)
	} else {
		diff.Sha256, err = blobs.Put(ctx, patch)
	}
	return diff, err
}
