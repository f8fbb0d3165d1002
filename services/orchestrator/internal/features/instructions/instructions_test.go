package instructions

import (
	"strings"
	"testing"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
)

func TestTheNearestFileIsNeverTheOneLost(t *testing.T) {
	sections, warnings := fit([]*executorv1.ProjectFile{
		{Path: "/r/AGENTS.md", Data: []byte(strings.Repeat("é", budgetBytes))},
		{Path: "/r/a/AGENTS.md", Error: "permission denied"},
		{Path: "/r/a/b/AGENTS.md", Data: []byte(" \r\n")},
		{Path: "/r/a/b/c/AGENTS.md", Data: []byte("nearest")},
	}, "")
	if len(sections) != 2 || strings.Count(sections[0], "é") != (budgetBytes-len("nearest"))/2 || sections[1] != "From /r/a/b/c/AGENTS.md:\n\nnearest" {
		t.Errorf("sections = %.60q", sections)
	}
	if len(warnings) != 2 || !strings.HasPrefix(warnings[0], "/r/a/AGENTS.md was left out") || !strings.HasPrefix(warnings[1], "/r/AGENTS.md was cut") {
		t.Errorf("warnings = %q", warnings)
	}
}
