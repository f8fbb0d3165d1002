// Package deploy_test checks the compose file, the chart and the executor's profiles, as far as that can be done without containers.
package deploy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m.Run)) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inRepository returns a file's absolute path.
func inRepository(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("../..", name))
	must(t, err)
	return path
}

// expectKnownVariables fails for a variable that the service would pass over in silence.
func expectKnownVariables(t *testing.T, service string, names []string) {
	t.Helper()
	command := []string{"serve", service, "--help"}
	if service == "bootstrap" {
		command = command[1:]
	}
	help, err := exec.CommandContext(t.Context(), rig.Binary(), command...).Output()
	must(t, err)
	for _, name := range names {
		// The keys have no flag.
		key := strings.TrimSuffix(name, "_FILE")
		known := key == "SPINDLE_SERVICE_TOKEN" || service == "metadata" && (key == "SPINDLE_TOKEN" || key == "SPINDLE_ENCRYPTION_KEY") ||
			strings.Contains(string(help), "["+name+"]")
		if strings.HasPrefix(name, "SPINDLE_") && !known {
			t.Errorf("the %s does not read %s", service, name)
		}
	}
}
