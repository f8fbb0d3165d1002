package rules

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/script"
)

const maxPrefixWords = 16

// runsAnything has the programs whose arguments, and not their name, say what is done.
var runsAnything = regexp.MustCompile(`^((ba|z|da|k|fi)?sh|pwsh|(python|pypy|perl|ruby|php|lua)[0-9.]*|node|deno|bun|npx|uvx|awk|git|rm|find|` +
	`sudo|doas|env|command|builtin|exec|eval|source|\.|nohup|nice|setsid|stdbuf|time|timeout|xargs)$`)

// Covers reports whether a script is a plain sequence of commands that each start with one of the prefixes.
func Covers(prefixes [][]string, source string) bool {
	commands := script.Sequence(source)
	return len(commands) > 0 && !slices.ContainsFunc(commands, func(words []string) bool {
		return !slices.ContainsFunc(prefixes, func(prefix []string) bool {
			return len(prefix) <= len(words) && slices.Equal(prefix, words[:len(prefix)])
		})
	})
}

// Offerable reports whether a person may be offered to remember a prefix, with the script that they are asked about.
// It must cover that script, and say more than that a shell or an interpreter is run.
func Offerable(prefix []string, source string) bool {
	if len(prefix) == 0 || len(prefix) > maxPrefixWords || !Covers([][]string{prefix}, source) {
		return false
	}
	last := prefix[len(prefix)-1]
	wrapsAnother := len(prefix) > 1 && runsAnything.MatchString(path.Base(last))
	return !runsAnything.MatchString(path.Base(prefix[0])) || len(prefix) > 1 && !strings.HasPrefix(last, "-") && !wrapsAnother
}
