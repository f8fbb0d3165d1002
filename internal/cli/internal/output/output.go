// Package output prints a command's answers on standard output, for people or as JSON, and its remarks on standard error.
// Nothing that it is given can command a terminal.
package output

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/text"
)

// jsonKey marks the context of a command that was given --json.
type jsonKey struct{}

// WithJSON gives a command --json, which its body obeys by printing through Show.
func WithJSON(command *cobra.Command) *cobra.Command {
	command.PersistentFlags().Bool("json", false, "print the answer as JSON, as the REST API gives it")
	return command
}

// Context returns a command's context, which says how it is to print.
func Context(command *cobra.Command) context.Context {
	asked, _ := command.Flags().GetBool("json") // A command may have no such flag.
	return context.WithValue(command.Context(), jsonKey{}, asked)
}

// WantsJSON reports whether the command was given --json.
func WantsJSON(ctx context.Context) bool { return ctx.Value(jsonKey{}) == true }

// Show prints an answer as a line of JSON if that is wanted, and else leaves it to forPeople.
func Show(ctx context.Context, answer proto.Message, forPeople func() error) error {
	if WantsJSON(ctx) {
		return terminal.JSONLines{Out: os.Stdout}.Write(answer)
	}
	return forPeople()
}

// Say is Show for an answer that people get as one line.
func Say(ctx context.Context, answer proto.Message, format string, args ...any) error {
	return Show(ctx, answer, func() error {
		_, err := fmt.Println(terminal.Harmless(fmt.Sprintf(format, args...)))
		return err
	})
}

// Raw is standard output: exact in a pipe or a file, and with control characters spelled out on a terminal.
func Raw() io.Writer {
	if IsTerminal(os.Stdout) {
		return harmless{os.Stdout}
	}
	return os.Stdout
}

type harmless struct{ to io.Writer }

func (h harmless) Write(data []byte) (int, error) {
	_, err := io.WriteString(h.to, terminal.Harmless(text.FromBytes(data)))
	return len(data), err
}

// IsTerminal reports whether a file is one.
func IsTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// File is Show for an answer that people get as a file, below a comment.
func File(ctx context.Context, answer proto.Message, heading string, encoded []byte) error {
	return Show(ctx, answer, func() error {
		_, err := fmt.Fprintf(Raw(), "# %s\n%s", heading, encoded)
		return err
	})
}
