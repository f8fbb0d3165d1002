package cmdline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/keyfile"
	"github.com/spindle/spindle/internal/secret"
)

// KeyVariable holds the API's key, for the server and its clients alike.
const KeyVariable = "SPINDLE_TOKEN"

// EncryptionKeyVariable holds the keys of tenants' secrets.
const EncryptionKeyVariable = "SPINDLE_ENCRYPTION_KEY"

// KeyIn returns a variable that is sent in a header, or nothing if it is unset.
func KeyIn(name string) (string, error) {
	value, err := VariableOrFile(name)
	if err := client.CheckKey(value); value != "" && err != nil {
		return "", exit.Usage.Errorf("%s: %w", name, err)
	}
	return value, err
}

// VariableOrFile returns a variable or, if that is unset, the content of the file that NAME_FILE names.
func VariableOrFile(name string) (string, error) {
	value, path := strings.TrimSpace(os.Getenv(name)), os.Getenv(name+"_FILE")
	if value != "" || path == "" {
		return value, nil
	}
	value, err := keyfile.Read(path)
	if err == nil && value == "" {
		err = fmt.Errorf("%s is empty", path)
	}
	if err != nil {
		return "", exit.Usage.Errorf("%s_FILE: %w", name, err)
	}
	return value, nil
}

// Decoded reads UTF-8, or what a byte order mark announces.
func Decoded(source io.Reader) io.Reader {
	return transform.NewReader(source, unicode.BOMOverride(transform.Nop))
}

// ReadSecret reads a value from a file or, with no path, from standard input, where a terminal does not show it.
// It drops the white space around it, such as the line break that echo and editors add.
func ReadSecret(ctx context.Context, name, path string) (_ string, err error) {
	source := os.Stdin
	if path != "" {
		if source, err = os.Open(path); err != nil {
			return "", err
		}
		defer source.Close()
	}
	var value []byte
	if output.IsTerminal(source) {
		value, err = askUnseen(ctx, source, "Value of "+name+" (not shown): ")
	} else {
		value, err = io.ReadAll(io.LimitReader(Decoded(source), 2*secret.MaxValueBytes)) // The server names the limit.
	}
	if err == nil && len(value) < 2*secret.MaxValueBytes && !utf8.Valid(value) {
		err = errors.New("the value is not text in UTF-8")
	}
	return strings.ToValidUTF8(strings.TrimSpace(string(value)), ""), err
}

// askUnseen gives the terminal its echo back even if the user interrupts.
func askUnseen(ctx context.Context, tty *os.File, prompt string) ([]byte, error) {
	before, err := term.MakeRaw(int(tty.Fd()))
	if err != nil {
		return nil, err
	}
	defer term.Restore(int(tty.Fd()), before) //nolint:errcheck // Nothing more can be done for it.
	line, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{tty, os.Stderr}, "").ReadPassword(prompt)
	if errors.Is(err, io.EOF) {
		err = exit.Interrupted.Errorf("nothing was stored")
	}
	return []byte(line), cmp.Or(err, ctx.Err())
}
