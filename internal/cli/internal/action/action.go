// Package action runs a command's body, and answers the signals that ask it to stop.
package action

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
)

// Of makes a command's body, whose context says how it is to print. An error without a code means that Spindle could not run.
func Of(body func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		stopProfiler, err := startProfiler(command.Context())
		if err != nil {
			return exit.Unavailable.Wrap(err)
		}
		defer stopProfiler()
		running, end := context.WithCancel(command.Context())
		defer end()
		go returnMemoryAfterBursts(running)
		return exit.Unavailable.Wrap(body(output.Context(command), args))
	}
}
