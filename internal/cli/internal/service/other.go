//go:build !linux

package service

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/task"
)

// Commands only say why they are not here. Sandboxes need Linux, so any other system is a client.
func Commands() (commands []*cobra.Command) {
	for _, name := range []string{"demo", "doctor", "dev", "bootstrap", "serve"} {
		commands = append(commands, &cobra.Command{Use: name, Hidden: true, DisableFlagParsing: true, RunE: func(*cobra.Command, []string) error {
			return exit.Unavailable.Errorf("`spindle %s` needs Linux: run the server there, and use it from here with --server", name)
		}})
	}
	return commands
}

// LocalFlagNames is empty, since LocalFlags has none.
var LocalFlagNames []string

// LocalFlags stands in for the flags of a private cluster.
type LocalFlags struct{}

// Register adds nothing.
func (*LocalFlags) Register(*cobra.Command) {}

// Run says why it cannot.
func (*LocalFlags) Run(context.Context, *task.Task) error {
	return exit.Usage.Errorf("sandboxes need Linux: add --server, and --apply to get the changes back")
}
