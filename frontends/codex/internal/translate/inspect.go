package translate

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/spindle/spindle/internal/text"
)

// maxStderrBytes is small enough that the boundary stays within the end of an output whose middle is cut.
const maxStderrBytes = 64 << 10

// An Inspection runs a program through InspectWorkspace, which takes a script and has only one output.
type Inspection struct {
	Script string
	// boundary comes between standard output and standard error.
	boundary string
}

// NewInspection wraps a program and its arguments. A nil variable is unset.
func NewInspection(argv []string, env map[string]*string) (Inspection, error) {
	if len(argv) == 0 || strings.HasPrefix(argv[0], "-") {
		return Inspection{}, errors.New("command must start with a program")
	}
	var script strings.Builder
	script.WriteString("errors=$(mktemp) || exit\n(\n")
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if !syntax.ValidName(name) {
			return Inspection{}, fmt.Errorf("env: %q is not a variable's name", name)
		}
		if value := env[name]; value == nil {
			fmt.Fprintf(&script, "unset %s\n", name)
		} else {
			fmt.Fprintf(&script, "export %s=%s\n", name, quote(*value))
		}
	}
	script.WriteString("exec")
	for _, word := range argv {
		script.WriteString(" " + quote(word))
	}
	boundary := rand.Text()
	fmt.Fprintf(&script, "\n) 2>\"$errors\"\ncode=$?\nprintf %s\nhead -c %d \"$errors\"\nrm -f \"$errors\"\nexit $code\n", boundary, maxStderrBytes)
	if strings.ContainsRune(script.String(), 0) {
		return Inspection{}, errors.New("command and env cannot hold a NUL")
	}
	return Inspection{Script: script.String(), boundary: boundary}, nil
}

// Split takes the script's output apart.
func (i Inspection) Split(output []byte) (stdout, stderr string) {
	before, after, _ := bytes.Cut(output, []byte(i.boundary))
	return text.FromBytes(before), text.FromBytes(after)
}
