package script

import (
	"errors"
	"strings"
	"testing"
)

func TestNoNestingOverflowsTheStack(t *testing.T) {
	for start, level := range map[string]string{
		"": "( ", "echo ": "$(", "echo $((": "(", "((": "!", "let ": "a=", "[[ ": "( ", "a=": "${a:-", "a;": "{ ", "b;": "if ", "c;": "f() ",
	} {
		if _, err := Parse(start + strings.Repeat(level, maxBytes/len(level)-len(start))); !errors.Is(err, errTooDeep) {
			t.Errorf("%q and many of %q give %v", start, level, err)
		}
	}
}

func TestAChainIsBoundedAndAListIsNot(t *testing.T) {
	for script, want := range map[string]error{
		strings.Repeat("a&&", 1900) + "a":            nil,
		strings.Repeat("a $b >c\n", 20_000):          nil,
		strings.Repeat("a|", 2100) + "a":             errTooDeep,
		"((" + strings.Repeat("1+", 100_000) + "1))": errTooDeep,
	} {
		if _, err := Parse(script); !errors.Is(err, want) {
			t.Errorf("%.20q gives %v, want %v", script, err, want)
		}
	}
}
