package work

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/cli/internal/cmdline"
)

// With no key, the run stops before it connects.
func TestAServersMountNeedNotBeHere(t *testing.T) {
	t.Setenv(cmdline.KeyVariable, "")
	t.Setenv(cmdline.KeyVariable+"_FILE", "")
	command := runCommand()
	command.SilenceErrors, command.SilenceUsage = true, true
	command.SetArgs([]string{"--server", "127.0.0.1:1", "--mount", filepath.Join(t.TempDir(), "tools"), "task"})
	if err := command.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), cmdline.KeyVariable+" is not set") {
		t.Errorf("it got no further than: %v", err)
	}
}
