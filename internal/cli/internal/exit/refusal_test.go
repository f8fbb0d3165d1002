package exit_test

import (
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/cli"
	"github.com/spindle/spindle/internal/cli/internal/exit"
)

func TestAMissingRecordNamesTheCommandThatListsThem(t *testing.T) {
	for message, want := range map[string]string{
		"tenant shop not found":               "`spindle tenant list`",
		"version 3 of agent fixer not found":  "`spindle agent list`",
		"sampler or executor a:1 not found":   "`spindle node list`",
		"blob 00 not found":                   "",
		"sh: line 1: tenant: is not an agent": "",
	} {
		if added := strings.TrimPrefix(exit.WithNextStep(message), message); !strings.Contains(added, want) || want == "" && added != "" {
			t.Errorf("%q gets %q, want %q", message, added, want)
		}
	}
	for kind, lister := range exit.ListCommands {
		if command, _, err := cli.Root().Find(strings.Fields(lister)); err != nil || command.HasSubCommands() {
			t.Errorf("no command lists each %s: %v", kind, err)
		}
	}
}
