package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/text"
)

// jsonKey marks the context of a command that was given --json.
type jsonKey struct{}

// withJSON gives a command --json, which its body obeys by printing through show.
func withJSON(command *cobra.Command) *cobra.Command {
	command.PersistentFlags().Bool("json", false, "print the answer as JSON, as the REST API gives it")
	return command
}

// outputContext returns a command's context, which says how it is to print.
func outputContext(command *cobra.Command) context.Context {
	asked, _ := command.Flags().GetBool("json") // A command may have no such flag.
	return context.WithValue(command.Context(), jsonKey{}, asked)
}

func wantsJSON(ctx context.Context) bool { return ctx.Value(jsonKey{}) == true }

// show prints an answer as a line of JSON if that is wanted, and else leaves it to forPeople.
func show(ctx context.Context, answer proto.Message, forPeople func() error) error {
	if wantsJSON(ctx) {
		return terminal.JSONLines{Out: os.Stdout}.Write(answer)
	}
	return forPeople()
}

// say is show for an answer that people get as one line.
func say(ctx context.Context, answer proto.Message, format string, args ...any) error {
	return show(ctx, answer, func() error {
		_, err := fmt.Println(terminal.Harmless(fmt.Sprintf(format, args...)))
		return err
	})
}

// show prints the table, or the answer that it was made from.
func (l listing) show(ctx context.Context, answer proto.Message) error {
	return show(ctx, answer, l.Flush)
}

// rawOutput is standard output: exact in a pipe or a file, and with control characters spelled out on a terminal.
func rawOutput() io.Writer {
	if isTerminal(os.Stdout) {
		return harmless{os.Stdout}
	}
	return os.Stdout
}

type harmless struct{ to io.Writer }

func (h harmless) Write(data []byte) (int, error) {
	_, err := io.WriteString(h.to, terminal.Harmless(text.FromBytes(data)))
	return len(data), err
}
