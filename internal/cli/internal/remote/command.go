// Package remote makes the commands that call a server, and finds that server and its key.
package remote

import (
	"context"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/action"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
)

// An Action is the body of a command that calls a server.
type Action func(ctx context.Context, api *client.Client, args []string) error

// Group makes a command one that only holds others, in order.
func Group(group *cobra.Command, commands ...*cobra.Command) *cobra.Command {
	group.Long += "\n\nThe key of the server is in " + cmdline.KeyVariable + ", or in its context."
	group.Args, group.RunE = cobra.NoArgs, func(group *cobra.Command, _ []string) error { return group.Help() }
	group.AddCommand(commands...)
	return group
}

// Flag is for commands that always call a server. `run` needs the flag itself, so that no variable sends a task elsewhere.
func Flag(flags *pflag.FlagSet) *string {
	return flags.String("server", os.Getenv("SPINDLE_SERVER"), "use the Spindle at `ADDRESS`, or of the context with that name, in place of SPINDLE_SERVER or the current context")
}

// Command returns one that has --server and --json, and whose body is given a client.
func Command(use, short string, args cobra.PositionalArgs, run Action) *cobra.Command {
	return output.WithJSON(RawCommand(use, short, args, run))
}

// RawCommand is for an action that prints a file's own bytes, and so has no --json.
func RawCommand(use, short string, args cobra.PositionalArgs, run Action) *cobra.Command {
	command := &cobra.Command{Use: use, Short: short, Args: args}
	server := Flag(command.Flags())
	command.RunE = action.Of(func(ctx context.Context, args []string) error {
		api, err := Dial(ctx, *server)
		if err != nil {
			return err
		}
		defer api.Close()
		return exit.Plainly(run(ctx, api, args))
	})
	return command
}
