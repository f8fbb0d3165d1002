//go:build !linux

package cli

import (
	"context"

	"github.com/spf13/cobra"
)

// serviceCommands only say why they are not here. Sandboxes need Linux, so any other system is a client.
func serviceCommands() (commands []*cobra.Command) {
	for _, name := range []string{"demo", "doctor", "dev", "bootstrap", "serve"} {
		commands = append(commands, &cobra.Command{Use: name, Hidden: true, DisableFlagParsing: true, RunE: func(*cobra.Command, []string) error {
			return exitUnavailable.errorf("`spindle %s` needs Linux: run the server there, and use it from here with --server", name)
		}})
	}
	return commands
}

var localFlagNames []string

type localFlags struct{}

func (*localFlags) register(*cobra.Command) {}

func (*localFlags) run(context.Context, *task) error {
	return exitUsage.errorf("sandboxes need Linux: add --server, and --apply to get the changes back")
}
