package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/config/settingsfile"
	"github.com/spindle/spindle/internal/config/tomlfile"
)

// A serverAction is a command that calls a server's API.
type serverAction struct {
	use, short string
	args       cobra.PositionalArgs
	run        func(ctx context.Context, api *client.Client, args []string) error
}

// serverGroup gives a command its actions, in order.
func serverGroup(group *cobra.Command, actions ...serverAction) *cobra.Command {
	group.Long += "\n\nThe key of the server is in " + keyVariable + ", or in its context."
	group.Args, group.RunE = cobra.NoArgs, func(group *cobra.Command, _ []string) error { return group.Help() }
	for _, a := range actions {
		group.AddCommand(serverCommand(a))
	}
	return group
}

// serverFlag is for commands that always call a server. `run` needs the flag itself, so that no variable sends a task elsewhere.
func serverFlag(flags *pflag.FlagSet) *string {
	return flags.String("server", os.Getenv("SPINDLE_SERVER"), "use the Spindle at `ADDRESS`, or of the context with that name, in place of SPINDLE_SERVER or the current context")
}

func serverCommand(a serverAction) *cobra.Command { return withJSON(rawCommand(a)) }

// rawCommand is for an action that prints a file's own bytes, and so has no --json.
func rawCommand(a serverAction) *cobra.Command {
	command := &cobra.Command{Use: a.use, Short: a.short, Args: a.args}
	server := serverFlag(command.Flags())
	command.RunE = action(func(ctx context.Context, args []string) error {
		api, err := dialServer(ctx, *server)
		if err != nil {
			return err
		}
		defer api.Close()
		return plainly(a.run(ctx, api, args))
	})
	return command
}

// plainly leaves only the message of an error that is the server's.
func plainly(err error) error {
	if _, fromServer := status.FromError(err); err != nil && fromServer {
		return refusal(err)
	}
	return err
}

// readSettingsFile refuses a key that it does not know, since such a file is written for Spindle alone.
func readSettingsFile[Content any](path string, read func(*settingsfile.Reader, tomlfile.Table) Content) (content Content, _ error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return content, err
	}
	doc, err := tomlfile.Open(path)
	if err != nil {
		return content, exitUsage.wrap(err)
	}
	reader := &settingsfile.Reader{Dir: dir}
	content = read(reader, doc.Table)
	reader.Refuse(doc.Table)
	for _, warning := range reader.Warnings() {
		warn(warning)
	}
	return content, exitUsage.wrap(doc.Err())
}

// printSettingsFile prints some content of an answer as a file.
func printSettingsFile(ctx context.Context, answer proto.Message, heading string, content proto.Message) error {
	encoded, err := settingsfile.Marshal(content)
	if err != nil {
		return err
	}
	return printFile(ctx, answer, heading, encoded)
}

func printFile(ctx context.Context, answer proto.Message, heading string, encoded []byte) error {
	return show(ctx, answer, func() error {
		_, err := fmt.Fprintf(rawOutput(), "# %s\n%s", heading, encoded)
		return err
	})
}
