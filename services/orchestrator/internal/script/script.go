// Package script reads shell scripts, to see what they would do without running them.
package script

import (
	"errors"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxBytes bounds a script, and so the depth of the recursive parser.
	maxBytes = 256 << 10
	// maxQuoting bounds how often a script can be a string within a script.
	maxQuoting = 8
)

var (
	// wrappers run the command that follows them.
	wrappers = []string{"sudo", "doas", "env", "command", "exec", "nohup", "nice", "timeout", "xargs", "find"}
	// interpreters run a script that they get as an argument.
	interpreters = []string{"sh", "bash", "zsh", "dash", "trap", "eval"}
)

// Parse parses a bash script.
func Parse(script string) (*syntax.File, error) {
	if len(script) > maxBytes {
		return nil, errors.New("the script is too long to analyse")
	}
	return syntax.NewParser().Parse(strings.NewReader(script), "")
}

// Words returns the words of a simple command, and whether that is all there is
// to them. A word that needs expanding is returned as far as it is literal.
func Words(call *syntax.CallExpr) (words []string, plain bool) {
	plain = len(call.Assigns) == 0
	for _, word := range call.Args {
		var literal strings.Builder
		plain = writeLiteral(&literal, word.Parts) && plain
		words = append(words, literal.String())
	}
	return words, plain
}

func writeLiteral(out *strings.Builder, parts []syntax.WordPart) bool {
	plain := true
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			out.WriteString(strings.ReplaceAll(part.Value, `\`, ""))
			plain = plain && !strings.Contains(part.Value, `\`) && !strings.HasPrefix(part.Value, "~")
		case *syntax.SglQuoted:
			out.WriteString(part.Value)
			plain = plain && !part.Dollar
		case *syntax.DblQuoted:
			plain = writeLiteral(out, part.Parts) && plain
		default:
			plain = false
		}
	}
	return plain
}

// ForcesRemoval reports whether a script runs rm with -f, or mentions rm and
// cannot be read. It guards against accidents: the sandbox is what stops intent.
func ForcesRemoval(script string) bool { return forcesRemoval(script, maxQuoting) }

func forcesRemoval(script string, quoting int) (found bool) {
	if !strings.Contains(script, "rm ") {
		return false
	}
	file, err := Parse(script)
	if err != nil || quoting == 0 {
		return true
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && !found {
			words, _ := Words(call)
			found = commandForcesRemoval(words, quoting)
		}
		return !found
	})
	return found
}

func commandForcesRemoval(words []string, quoting int) bool {
	for i, word := range words {
		switch program := path.Base(word); {
		case program == "rm":
			return hasForce(words[i+1:])
		case slices.Contains(interpreters, program):
			return slices.ContainsFunc(words[i+1:], func(inner string) bool { return forcesRemoval(inner, quoting-1) })
		case i == 0 && !slices.Contains(wrappers, program):
			return false
		}
	}
	return false
}

func hasForce(args []string) bool {
	for _, arg := range args {
		switch {
		case arg == "--":
			return false
		case arg == "--force", strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.Contains(arg, "f"):
			return true
		}
	}
	return false
}
