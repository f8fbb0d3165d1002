// Package lifetimes tells the executor what a turn no longer needs: results that
// are in the log, commands that nobody waits for, and its sandboxes.
package lifetimes

import (
	"context"
	"time"

	"github.com/spindle/spindle/services/orchestrator/internal/extension"
)

const releaseTimeout = 3 * time.Second

// Register adds the hooks. It must come before whatever looks at a workspace
// when a turn ends, so that nothing is still writing there.
func Register(registry *extension.Registry) {
	registry.StepStarted = append(registry.StepStarted, func(turn *extension.Turn) { turn.Executor.ResultsCommitted() })
	registry.TurnEnding = append(registry.TurnEnding, cancelAbandoned)
	registry.Cleanup = append(registry.Cleanup, release)
}

func cancelAbandoned(ctx context.Context, turn *extension.Turn, ending *extension.Ending) {
	if len(ending.Abandoned) == 0 {
		return
	}
	if err := turn.Executor.Cancel(ctx, ending.Abandoned); err != nil {
		ending.Warnings = append(ending.Warnings, "the turn's commands may still be running: "+err.Error())
	}
}

// release lets go of sandboxes in which a turn only read its instructions. Taking a diff has released any others.
func release(ctx context.Context, turn *extension.Turn, ending *extension.Ending) {
	if ending.UsedExecutor {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	for _, held := range turn.Sandboxes {
		held.Release(ctx)
	}
}
