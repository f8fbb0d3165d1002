package executor_test

import (
	"os"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
)

func (a agent) read(path string, limit int64) (string, error) {
	response, err := a.ReadFile(a.t.Context(), &executorv1.ReadFileRequest{Scope: a.scope(), Path: path, MaxBytes: limit})
	return string(response.GetData()), err
}

func TestReadFile(t *testing.T) {
	t.Parallel()
	host := privateDir(t)
	writeFile(t, host+"/f", "host")
	a := start(t, executor.Config{}).agent(nil)
	a.run(`printf 'a\0\xff' >f; ln -s f link; mkfifo pipe; ln -s ` + host + "/f away; head -c 9000000 /dev/zero >/tmp/big")
	if data, err := a.read("link", 3); data != "a\x00\xff" {
		t.Errorf("got %q, %v", data, err)
	}
	if data, err := a.read("/tmp/big", 0); len(data) != 9000000 {
		t.Errorf("got %d bytes, %v", len(data), err)
	}
	for path, why := range map[string]string{"f": "larger", "pipe": "regular", ".": "regular", "/dev/zero": "regular", "away": "no such file"} {
		_, err := a.read(path, 2)
		wantCode(t, err, codes.InvalidArgument, why)
	}
}

func TestPutInput(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	put := func(name string) error {
		_, err := a.PutInput(t.Context(), &executorv1.PutInputRequest{Owner: a.owner(), Name: name, Data: []byte(name + "\n")})
		return err
	}
	check(t, put("before"))
	a.run("true")
	check(t, put("a b/after"))
	check(t, put("a b/after"))
	a.prints("cat /inputs/before /inputs/*/after", "before\na b/after")
	a.mode(fullAccess).fails("rm -f /inputs/before", "Read-only file system")
	for _, name := range []string{"", ".", "../f", "/f", "a\x00", "before/f", "a b", strings.Repeat("x", 300)} {
		wantCode(t, put(name), codes.InvalidArgument, "")
	}
	if patch := a.finish().GetPatch(); len(patch) != 0 {
		t.Errorf("inputs are in the diff: %s", patch)
	}
}

func TestApplyPatch(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	a.run(`mkdir sub; printf 'caf\xe9\nold\n' >sub/f; touch sub/gone`)
	applied, err := a.ApplyPatch(t.Context(), &executorv1.ApplyPatchRequest{Scope: a.scope(), Call: a.newCall(), Workdir: "sub", Patch: `*** Begin Patch
*** Update File: f
*** Move to: g
-old
+new
*** Delete File: gone
*** End Patch`})
	check(t, err)
	if changes := applied.GetChanges(); len(changes) != 2 || changes[0].GetMovePath() != "g" || !strings.Contains(changes[0].GetDiff(), "+new") ||
		changes[0].GetKind() != spindlev1.FileChangeKind_FILE_CHANGE_KIND_UPDATE || changes[1].GetKind() != spindlev1.FileChangeKind_FILE_CHANGE_KIND_DELETE {
		t.Errorf("got %v", changes)
	}
	a.prints("cat sub/*; echo writable >>sub/g", "caf\xe9\nnew")
	_, err = a.patch("*** Update File: sub/g\n-absent\n+x\n")
	wantCode(t, err, codes.InvalidArgument, "absent")
}

func TestFinishTurn(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	// Enough files that their contents are left with git.
	onHost(t, dir, newRepo+"mkdir many; seq 3000 | split -l1 -a4 - many/; touch -d yesterday many/*; git add .; git commit -qm many; echo before >untracked")
	a := start(t, executor.Config{AllowDirs: []string{dir}}).agent(bound(dir + "/repo/sub"))
	if finished := a.finish(); len(finished.GetPatch()) != 0 || finished.GetWarning() != "" || a.sandboxes() != 0 {
		t.Errorf("a turn with no calls gave %v", finished)
	}
	a.run("echo two >f; rm ../many/aaaa")
	a.finish()
	_, err := a.mode(fullAccess).patch("*** Add File: new\n+x\n+y\n")
	check(t, err)
	finished := a.finish()
	if finished.GetFilesChanged() != 3 || finished.GetLinesAdded() != 3 || finished.GetLinesRemoved() != 2 || finished.GetWarning() != "" {
		t.Errorf("got %v", finished)
	}
	check(t, os.WriteFile(dir+"/patch", finished.GetPatch(), 0o644))
	onHost(t, dir+"/repo", `git apply -R ../patch; test "$(git status --short)" = '?? untracked'`)

	// Typing into a session is a turn's first change as much as a command is.
	id := a.session("read -r line; echo $line >f", true)
	a.turn = "next"
	check(t, a.write(id, "typed\n", patience).err)
	if finished := a.finish(); finished.GetFilesChanged() != 1 || !strings.Contains(string(finished.GetPatch()), "-one\n+typed") {
		t.Errorf("the next turn gave %v", finished)
	}
}

func TestAFailedMarkCostsOnlyTheDiff(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	a.run("chmod 0 /run/spindle")
	a.turn = "next"
	a.prints("echo ran | tee f; chmod 700 /run/spindle", "ran")
	if finished := a.finish(); !strings.Contains(finished.GetWarning(), "could not be recorded") {
		t.Errorf("got %v", finished)
	}
}
