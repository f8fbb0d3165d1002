package output

import (
	"fmt"
	"os"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/text"
)

// Warn remarks on something that does not stop the command.
func Warn(message string) { Remark(terminal.Yellow, "warning:", message) }

// Remark writes one line to standard error.
func Remark(style terminal.Style, label, message string) {
	look := terminal.LookOf(os.Stderr)
	fmt.Fprintln(os.Stderr, look.Paint(style, label), look.Paint(terminal.Plain, text.OneLine(message)))
}

// Quoted prints what a failure quotes after its first line, such as a script's output, and returns that line.
func Quoted(err error) error {
	if code, has := exit.CodeOf(err); has {
		if reason, quoted, quotes := strings.Cut(err.Error(), "\n"); quotes {
			fmt.Fprintln(os.Stderr, terminal.Harmless(quoted))
			return code.Errorf("%s", strings.TrimSuffix(reason, ". Its output ends:"))
		}
	}
	return err
}

// ShellWord quotes text for a command that the user may paste.
func ShellWord(text string) string {
	quoted, _ := syntax.Quote(text, syntax.LangBash) // It refuses only NUL, which no path or argument has.
	return quoted
}

// Progress shows on standard error how far some work has come, until it is stopped.
func Progress(stage func() terminal.Stage) (stop func()) {
	return terminal.ShowProgress(os.Stderr, terminal.LookOf(os.Stderr), stage)
}
