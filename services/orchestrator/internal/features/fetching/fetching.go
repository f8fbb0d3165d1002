// Package fetching fetches a git workspace's remote before each turn, if its environment asks for that.
package fetching

import (
	"context"

	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// Register adds the hook.
func Register(registry *extension.Registry) {
	registry.BeforeTurn = append(registry.BeforeTurn, fetch)
}

func fetch(ctx context.Context, turn *extension.Turn) error {
	for _, in := range turn.Sandboxes {
		if !in.Environment().GetSpec().GetGit().GetFetchBeforeTurn() {
			continue
		}
		warning, err := in.FetchRepository(ctx)
		if err == nil && warning != "" {
			err = turn.Journal.Stage(func(log *thread.Log) { log.Warn(warning) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}
