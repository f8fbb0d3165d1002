//go:build conda

package deploy_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
)

// run runs a program from the test's PATH, with the user's home and so none of this machine's settings.
func run(t *testing.T, user *rig.User, program string, args ...string) rig.Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := user.Command(program, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatalf("%v: `make test-conda` installs it", err)
	}
	return rig.Result{Code: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}

func succeed(t *testing.T, user *rig.User, program string, args ...string) string {
	t.Helper()
	result := run(t, user, program, args...)
	if result.Code != 0 {
		t.Fatalf("%s %q ended with %v", program, args, result)
	}
	return result.Stdout
}

func TestComposeTakesTheFile(t *testing.T) {
	t.Parallel()
	args := []string{"--file", inRepository(t, "docker-compose.yml"), "config"}
	user := rig.NewUser(t)
	maps.Copy(user.Env, secrets())
	if result := run(t, user, "docker-compose", args...); result.Code != 0 || result.Stderr != "" {
		t.Errorf("want no complaint, got %v", result)
	}
	for name := range secrets() {
		delete(user.Env, name)
		if result := run(t, user, "docker-compose", args...); result.Code == 0 || !strings.Contains(result.Stderr, name) {
			t.Errorf("without %s, want a failure that names it, got %v", name, result)
		}
		user.Env[name] = "secret"
	}
}

func TestAppArmorCompilesTheProfile(t *testing.T) {
	t.Parallel()
	succeed(t, rig.NewUser(t), "apparmor_parser", "--skip-kernel-load", "--skip-cache", inRepository(t, "deploy/apparmor/spindle-executor"))
}
