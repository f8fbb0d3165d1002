// Package script reads shell scripts, to see what they would do without running them.
package script

import (
	"errors"
	"io"
	"runtime"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	maxBytes = 256 << 10
	// maxFrames bounds recursion, to a hundred levels of brackets or more. The parser
	// has no bound of its own, and a stack that overflows ends the process.
	maxFrames = 4000
)

var errTooDeep = errors.New("the script is nested too deeply to analyse")

// Parse parses a bash script.
func Parse(script string) (*syntax.File, error) {
	if len(script) > maxBytes {
		return nil, errors.New("the script is too long to analyse")
	}
	file, err := syntax.NewParser().Parse(shallowReader{strings.NewReader(script)}, "")
	if err == nil && isTooDeep(file) {
		return nil, errTooDeep
	}
	return file, err
}

// isTooDeep finds a long chain, such as a|b|c, which is parsed in a loop but walked by recursion.
func isTooDeep(file *syntax.File) (found bool) {
	depth := 0
	syntax.Walk(file, func(node syntax.Node) bool {
		if node == nil {
			depth--
		} else {
			depth++
		}
		found = found || depth > maxFrames
		return !found
	})
	return found
}

// A shallowReader fails a caller whose stack is too deep. The parser reads a
// KiB at a time, from however deep it is, so it cannot get much further.
type shallowReader struct{ source io.Reader }

func (r shallowReader) Read(buffer []byte) (int, error) {
	var beyond [1]uintptr
	if runtime.Callers(maxFrames, beyond[:]) > 0 {
		return 0, errTooDeep
	}
	return r.source.Read(buffer)
}

// Words returns the words of a simple command, and whether that is all there is to them.
func Words(call *syntax.CallExpr) (words []string, plain bool) {
	plain = len(call.Assigns) == 0
	for _, arg := range call.Args {
		word := wordOf(arg)
		words, plain = append(words, word.Text), plain && word.Known
	}
	return words, plain
}

// Sequence returns the commands of a script that is nothing but plain ones, joined by &&, ||, ;, | or new lines.
// For any other script, such as one with a redirection, a variable or a loop, it returns none.
func Sequence(script string) (commands [][]string) {
	file, err := Parse(script)
	if err != nil {
		return nil
	}
	plain := true
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case nil, *syntax.File, *syntax.BinaryCmd:
		case *syntax.Stmt:
			plain = plain && len(node.Redirs) == 0 && !node.Background && !node.Coprocess
		case *syntax.CallExpr:
			words, known := Words(node)
			commands, plain = append(commands, words), plain && known
			return false
		default:
			plain = false
		}
		return plain
	})
	if !plain {
		return nil
	}
	return commands
}

// Quote returns words as a shell would read them back.
func Quote(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i], _ = syntax.Quote(strings.ReplaceAll(word, "\x00", ""), syntax.LangBash) // Bash can quote all but NUL.
	}
	return strings.Join(quoted, " ")
}
