package binary_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/localpg"
)

func TestDemoNeedsNothing(t *testing.T) {
	t.Parallel()
	user := rig.NewOrdinaryUser(t)
	user.Env = map[string]string{"TMPDIR": user.Path("tmp")}
	expect(t, user.Run("demo"), 0, "model is scripted", "FAIL", "$ grep", "✗ exit 1", "Edit calendar.sh", "✓ exit 0",
		"diff --git a/calendar.sh", "1 file changed", "the test passes")
	expectEmpty(t, user.Path("tmp"), user.Cwd)
}

func TestVersionAndHelp(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	expect(t, user.Run("version"), 0, "spindle ", "go1.")
	expect(t, user.Run("--help"), 0, "run", "demo", "doctor", "dev", "serve")
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	delete(user.Env, "OPENAI_API_KEY")
	user.Write("home/.config/spindle/config.toml", "model = 'mine'\ncolour = 'blue'\n")
	expect(t, user.Run("doctor"), 0, "ok    sandbox", "ok    postgres", "ok    git", "ok    config    mine", "warn", "colour", "warn  key", "OPENAI_API_KEY")
	expectEmpty(t, user.Path("tmp"))
}

func TestWhatIsMissingIsNamed(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	postgres := postgresServers(t)
	doctor := runWithout(t, user, slices.Concat(postgres, programs("bwrap"), programs("git")), "doctor", "--config", user.Write("bad.toml", "model = \n"))
	expect(t, doctor, 1, "FAIL  sandbox", "install bubblewrap", "FAIL  postgres", "install postgresql", "FAIL  git", "install git", "FAIL  config", "bad.toml:1")
	expectOneLine(t, runWithout(t, user, programs("bwrap"), "run", "task"), 3, "install bubblewrap")
	expectEmpty(t, user.Path("tmp"))
}

// runWithout runs spindle where some programs cannot be run.
func runWithout(t *testing.T, user *rig.User, hidden []string, args ...string) rig.Result {
	t.Helper()
	bwrap, err := exec.LookPath("bwrap")
	must(t, err)
	options := []string{"--dev-bind", "/", "/"}
	for _, path := range hidden {
		options = append(options, "--ro-bind", os.DevNull, path)
	}
	return rig.Start(t, user.Command(bwrap, slices.Concat(options, []string{rig.Binary()}, args)...)).Wait()
}

func programs(name string) (paths []string) {
	for dir := range strings.FieldsSeq("/usr/local/bin /usr/bin /bin") {
		if path, err := filepath.EvalSymlinks(filepath.Join(dir, name)); err == nil {
			paths = append(paths, path)
		}
	}
	return slices.Compact(paths)
}

func postgresServers(t *testing.T) (paths []string) {
	t.Helper()
	newest, err := localpg.Find(0)
	must(t, err)
	for major := 10; major <= newest.Major; major++ {
		if install, err := localpg.Find(major); err == nil {
			paths = append(paths, filepath.Join(install.BinDir, "postgres"))
		}
	}
	return paths
}
