package changes

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// failer is what testing and rapid have in common.
type failer interface {
	Helper()
	Context() context.Context
	Fatalf(format string, args ...any)
}

// A fixture is a workspace with its state folder. It counts the programs that the package runs.
type fixture struct {
	Tree
	t      failer
	base   string
	spawns int
}

func newFixture(t failer, base string) *fixture {
	f := &fixture{t: t, base: base}
	f.Tree = Tree{Root: filepath.Join(base, "work"), StateDir: filepath.Join(base, "state"), Run: f.run}
	f.must(os.MkdirAll(f.Root, 0o755))
	return f
}

// newRepository commits files, and enough others that contents are borrowed and not copied.
func newRepository(t *testing.T, files map[string]string, initOptions string) *fixture {
	f := newFixture(t, t.TempDir())
	f.pad()
	for name, content := range files {
		f.write(name, content)
	}
	f.sh("git init -q " + initOptions + " && git add -Af && git commit -qm first")
	return f
}

func (f *fixture) pad() {
	for i := range fewFiles + 1 {
		f.write(fmt.Sprintf("pad/%d", i), "padding\n")
	}
}

// age waits until the files written so far are old enough for a baseline to vouch for them.
func (f *fixture) age() {
	found, err := scan(f.t.Context(), f.Root, nil)
	f.must(err)
	for _, e := range found.entries {
		for !(&baseline{taken: time.Now().UnixNano()}).vouchesFor(&e, e.stamp) {
			time.Sleep(time.Millisecond)
		}
	}
}

func (f *fixture) run(ctx context.Context, c Command) (Output, error) {
	f.spawns++
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, c.Argv[0], c.Argv[1:]...)
	cmd.Env, cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Env, c.Dir, bytes.NewReader(c.Stdin), &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		err = nil
	}
	return Output{stdout.Bytes(), stderr.Bytes(), cmd.ProcessState.ExitCode()}, err
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatalf("%v", err)
	}
}

func (f *fixture) write(name, content string) {
	path := filepath.Join(f.Root, name)
	f.must(os.MkdirAll(filepath.Dir(path), 0o755))
	f.must(os.WriteFile(path, []byte(content), 0o644))
}

func (f *fixture) sh(script string) string {
	f.t.Helper()
	cmd := exec.CommandContext(f.t.Context(), "sh", "-ec", script)
	cmd.Dir = f.Root
	cmd.Env = []string{
		"PATH=/usr/local/bin:/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM=1", "GIT_CEILING_DIRECTORIES=" + f.base,
		"GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@example.com",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=gc.auto", "GIT_CONFIG_VALUE_0=0",
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func (f *fixture) mark(turn string) {
	f.t.Helper()
	f.must(Mark(f.t.Context(), f.Tree, turn))
}

func (f *fixture) diff(turn string) Result {
	f.t.Helper()
	result, err := Diff(f.t.Context(), f.Tree, turn)
	f.must(err)
	return result
}

// roundTrip runs a turn, and checks that git turns a copy of the old tree into the new one.
func (f *fixture) roundTrip(turn string, act func()) Result {
	f.t.Helper()
	f.sh("rm -rf ../copy; cp -a . ../copy; find ../copy -name .git -prune -exec rm -rf {} +; find ../copy -mindepth 1 -type d -empty -delete")
	f.mark(turn)
	act()
	result := f.diff(turn)
	if result.Warning != "" {
		f.t.Fatalf("warning: %s", result.Warning)
	}
	f.must(os.WriteFile(filepath.Join(f.base, "patch"), result.Patch, 0o644))
	if len(result.Patch) > 0 {
		f.sh("cd ../copy; git apply --whitespace=nowarn ../patch || { cat ../patch; false; }")
	}
	if d := cmp.Diff(f.picture(f.Root), f.picture(filepath.Join(f.base, "copy"))); d != "" {
		f.t.Fatalf("the patch gives another tree (-want +got):\n%s\n%s", d, result.Patch)
	}
	return result
}

// picture returns the mode and content of each file under root, less those of git.
func (f *fixture) picture(root string) map[string]string {
	files := map[string]string{}
	f.must(filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		switch {
		case err != nil:
		case info.Name() == ".git" && info.IsDir() && path != root:
			return filepath.SkipDir
		case info.Mode()&fs.ModeSymlink != 0:
			files[path[len(root):]], err = os.Readlink(path)
		case info.Mode().IsRegular() && info.Name() != ".git":
			var content []byte
			content, err = os.ReadFile(path) //nolint:gosec // The test owns the folder.
			files[path[len(root):]] = fmt.Sprintf("%o %s", info.Mode()&0o100, content)
		}
		return err
	}))
	return files
}
