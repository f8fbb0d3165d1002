// Package script reads shell scripts, to see what they would do without running them.
package script

import (
	"errors"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxBytes bounds a script, and so the depth of the recursive parser.
const maxBytes = 256 << 10

// Parse parses a bash script.
func Parse(script string) (*syntax.File, error) {
	if len(script) > maxBytes {
		return nil, errors.New("the script is too long to analyse")
	}
	return syntax.NewParser().Parse(strings.NewReader(script), "")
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
