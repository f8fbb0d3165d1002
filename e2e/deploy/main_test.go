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
	help, err := exec.CommandContext(t.Context(), rig.Binary(), "serve", service, "--help").Output()
	must(t, err)
	for _, name := range names {
		// The two secrets have no flag.
		known := name == "SPINDLE_SERVICE_TOKEN" || name == "SPINDLE_TOKEN" && service == "metadata" || strings.Contains(string(help), "["+name+"]")
		if strings.HasPrefix(name, "SPINDLE_") && !known {
			t.Errorf("the %s does not read %s", service, name)
		}
	}
}
