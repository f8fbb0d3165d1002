package executor_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
)

// otherUser is an id that root's tests give files and processes to.
const otherUser = 54321

func ownerOf(t *testing.T, path string) int {
	t.Helper()
	info, err := os.Stat(path)
	check(t, err)
	return int(info.Sys().(*syscall.Stat_t).Uid)
}

// onHost runs a script in a folder, away from the user's own git settings.
func onHost(t testing.TB, dir, script string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, []string{
		"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=t", "GIT_AUTHOR_EMAIL=t@example.invalid", "GIT_COMMITTER_NAME=t", "GIT_COMMITTER_EMAIL=t@example.invalid",
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

const newRepo = "git init -qb main repo; cd repo; mkdir sub; echo one >sub/f; git add .; git commit -qm one; "

func wantEntries(t *testing.T, dir string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	check(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if !slices.Equal(names, want) {
		t.Errorf("%s holds %q, want %q", dir, names, want)
	}
}

func TestBoundWorkspaceIsTheGitRootAsItsOwner(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	onHost(t, dir, newRepo+"cd ..; ln -s repo/sub link; touch beside")
	owner := os.Geteuid()
	if owner == 0 {
		owner = otherUser
		onHost(t, dir, "chown -R 54321:54321 repo")
	}
	n := start(t, executor.Config{AllowDirs: []string{dir}})
	a := n.agent(bound(dir + "/link"))
	a.prints("touch new; pwd; git rev-parse --show-toplevel; ls ../..", dir+"/repo/sub\n"+dir+"/repo\nrepo")
	if got := ownerOf(t, dir+"/repo/sub/new"); got != owner {
		t.Errorf("a new file belongs to %d, want %d", got, owner)
	}
	_, err := n.DeleteWorkspace(t.Context(), &executorv1.DeleteWorkspaceRequest{TenantId: tenant, WorkspaceId: a.workspace.GetId()})
	check(t, err)
	wantEntries(t, dir+"/repo", ".git", "sub")

	// A git root that is not allowed is passed over.
	narrow := start(t, executor.Config{AllowDirs: []string{dir + "/repo/sub"}})
	if root := narrow.workspace(bound(dir + "/repo/sub")).GetEnvironment().GetRoot(); root != dir+"/repo/sub" {
		t.Errorf("the root is %s", root)
	}
}

func TestHostPathsMustBeAllowed(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	onHost(t, dir, "mkdir -p ok/project ok/docs ok/out ok-not; echo doc >ok/docs/f; ln -s ../ok-not ok/link")
	n := start(t, executor.Config{AllowDirs: []string{dir + "/ok"}})
	spec := bound(dir + "/ok/project")
	spec.Mounts = []string{dir + "/ok/docs"}
	a := n.agent(spec)
	for _, path := range []string{"", "/ok-not", "/ok/link", "/ok/../ok-not", "/ok/link/missing", "/missing"} {
		_, err := n.create(uuid.NewString(), bound(dir+path), nil)
		wantCode(t, err, codes.PermissionDenied, "--allow-dir")
		_, err = n.create(uuid.NewString(), &spindlev1.EnvironmentSpec{Mounts: []string{dir + path}}, nil)
		wantCode(t, err, codes.PermissionDenied, "--allow-dir")
		granted := a.grant(dir + path)
		wantCode(t, granted.allowed(), codes.PermissionDenied, "--allow-dir")
		wantCode(t, granted.send(granted.request("true")).err, codes.PermissionDenied, "--allow-dir")
	}
	for path, why := range map[string]string{"/ok/missing": "does not exist", "/ok/docs/f": "not a folder"} {
		_, err := n.create(uuid.NewString(), bound(dir+path), nil)
		wantCode(t, err, codes.InvalidArgument, why)
	}

	a.prints("cat ../docs/f", "doc")
	a.fails("touch ../docs/f", "Read-only file system")
	a.grant(dir+"/ok/out", dir+"/ok/docs").run("touch ../out/f ../docs/f")
	wantEntries(t, dir+"/ok/out", "f")

	// The check is made again for every sandbox.
	a.close(false)
	onHost(t, dir, "rmdir ok/project; ln -s ../ok-not ok/project")
	wantCode(t, a.send(a.request("true")).err, codes.PermissionDenied, "")
	onHost(t, dir, "rm ok/project")
	wantCode(t, a.send(a.request("true")).err, codes.FailedPrecondition, "gone")
}

func TestProtectedFolders(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	onHost(t, dir, newRepo+"mkdir .agents")
	repo := dir + "/repo"
	n := start(t, executor.Config{AllowDirs: []string{dir}})
	a, other := n.agent(bound(repo)), start(t, executor.Config{AllowDirs: []string{dir}}).agent(bound(repo))
	a.prints("git status --short; echo two >sub/f", "")
	other.run("true")
	other.close(false)
	for _, name := range []string{".git", ".codex", ".agents"} {
		a.fails("mkdir -p "+name+"/new", "Read-only file system")
		a.fails("mv "+name+" moved", "busy")
		_, err := a.patch("*** Add File: " + name + "/new\n+x\n")
		wantCode(t, err, codes.InvalidArgument, "read-only file system")
	}
	a.grant(dir).fails("touch .git/new", "Read-only file system")
	a.mode(readOnly).fails("touch new", "Read-only file system")
	a.grant(repo + "/.git").run("git commit -qam two && ! touch .agents/new")
	a.grant(repo + "/.git/info").run("touch .git/info/new && ! touch .git/new")
	a.close(false)
	wantEntries(t, repo, ".agents", ".git", "sub")

	a.grant(repo + "/.codex").run("mkdir .codex && touch .codex/new")
	a.mode(fullAccess).run("touch .git/new .agents/new .codex/more")
}

func TestAFolderWithoutGitIsLeftAsItWas(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	onHost(t, dir, "mkdir sub")
	n := start(t, executor.Config{AllowDirs: []string{dir}})
	a := n.agent(bound(dir))
	a.fails("touch f; git init", "Read-only file system")
	if finished := a.finish(); finished.GetFilesChanged() != 1 || finished.GetWarning() != "" {
		t.Errorf("the turn gave %v", finished)
	}
	if root := n.workspace(bound(dir + "/sub")).GetEnvironment().GetRoot(); root != dir+"/sub" {
		t.Errorf("a placeholder made %s a git root", root)
	}
	n.stop()
	wantEntries(t, dir, "f", "sub")
}

func TestLinkedWorktree(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	onHost(t, dir, newRepo+"git worktree add -q ../ok/tree; mkdir ../ok/copy; cp ../ok/tree/.git ../ok/copy")
	n := start(t, executor.Config{AllowDirs: []string{dir + "/ok"}})
	a := n.agent(bound(dir + "/ok/tree"))
	a.prints("echo two >sub/f; git log --format=%s; ls -A ../../repo", "one\n.git")
	a.fails("git add .", "Read-only file system")
	a.fails("echo >.git", "Read-only file system")
	for _, writer := range []agent{a.grant(dir + "/repo/.git"), a.grant(dir + "/ok/tree/.git"), a.mode(fullAccess)} {
		writer.run("echo more >>sub/f && git add . && git commit -qm more")
	}
	a.prints("git rev-list --count HEAD", "4")

	// The repository does not name this folder, so its .git file opens nothing.
	copied := n.agent(bound(dir + "/ok/copy"))
	copied.fails("ls "+dir+"/repo", "No such file")
	wantCode(t, copied.grant(dir+"/repo/.git").allowed(), codes.PermissionDenied, "")
}

func TestOwnDataStaysHidden(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	data := dir + "/.cache/spindle/executor"
	writeFile(t, dir+"/keys/old/token", "secret")
	n := start(t, executor.Config{DataDir: data, AllowDirs: []string{dir}, HideDirs: []string{dir + "/keys", dir + "/keys/old"}})
	list := "find " + data + " " + dir + "/keys -mindepth 1"
	a := n.agent(bound(dir)).mode(fullAccess)
	a.prints(list, "")
	a.fails("touch "+data+"/f", "Read-only file system")
	a.fails("mv .cache moved", "busy")
	a.run("touch .cache/f")
	onHost(t, dir, "chmod 755 . .cache .cache/spindle")
	n.agent(&spindlev1.EnvironmentSpec{Mounts: []string{dir}}).prints(list, "")
	for _, path := range []string{data, data + "/workspaces", dir + "/keys"} {
		_, err := n.create(uuid.NewString(), bound(path), nil)
		wantCode(t, err, codes.PermissionDenied, "own data")
	}
}

func TestOperatorsMounts(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	onHost(t, dir, `umask 022; mkdir -p v1/bin; echo 'echo tool' >v1/bin/tool; chmod +x v1/bin/tool; ln -s v1 current; echo conf >conf; touch key`)
	a := start(t, executor.Config{
		Mounts: []string{dir + "/current", dir + "/conf", "/usr/bin"},
		Env:    map[string]string{"PATH": dir + "/current/bin:" + executor.DefaultPath},
	}).agent(nil)
	use := "tool; cat " + dir + "/conf; ls " + dir + " | xargs"
	a.prints(use, "tool\nconf\nconf current v1")
	a.fails("touch "+dir+"/v1/f", "Read-only file system")

	// What a command leaves in /tmp does not decide where the next sandbox's mounts go.
	if top, _ := filepath.Rel("/tmp", filepath.Dir(dir)); filepath.IsLocal(top) {
		a.run("cd /tmp; mv " + top + " moved; ln -s /workspace " + top)
		a.close(false)
		a.prints(use+"; ls", "tool\nconf\nconf current v1")
	}
}

func TestProtectedNamesThatAreLinks(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	onHost(t, dir, newRepo+"mkdir store; mv .git store/git; ln -s store hop; ln -s hop/git .git; ln -s missing/deep .codex; ln -s ../outside .agents")
	a := start(t, executor.Config{AllowDirs: []string{dir}}).agent(bound(dir + "/repo"))
	for _, name := range []string{".git", ".codex", ".agents", "hop", "store", "store/git", "missing"} {
		a.fails("mv "+name+" "+name+".moved", "busy")
	}
	a.fails("ln -sfn sub .git", "busy")
	a.fails("touch .git/new", "Read-only file system")
	a.fails("mkdir missing/deep", "Read-only file system")
	_, err := a.patch("*** Delete File: .agents\n")
	wantCode(t, err, codes.InvalidArgument, "busy")
	a.prints("touch store/new; readlink .git; git log --format=%s; ls /dev/.staged", "hop/git\none")
	a.prints("cat /proc/1/task/*/status /proc/self/status | grep ^Cap | cut -f2 | sort -u", "0000000000000000")
	a.grant(dir + "/repo/.git").run("git commit -qm two --allow-empty")
	a.close(false)
	wantEntries(t, dir+"/repo", ".agents", ".codex", ".git", "hop", "store", "sub")
}

func TestAGrantNeverGoesThroughALinkThatACommandCouldMake(t *testing.T) {
	t.Parallel()
	dir, secrets := privateDir(t), privateDir(t)
	onHost(t, dir, newRepo+"mkdir data ../other")
	writeFile(t, secrets+"/key", "secret")
	a := start(t, executor.Config{AllowDirs: []string{dir}, Mounts: []string{dir + "/repo/data"}}).agent(bound(dir + "/repo"))
	a.run("ln -s .git build; ln -s ../other beside; rmdir data; ln -s " + secrets + " data")
	for _, path := range []string{"/repo/build", "/repo/build/hooks", "/repo/beside"} {
		granted := a.grant(dir + path)
		wantCode(t, granted.send(granted.request("true")).err, codes.PermissionDenied, "symbolic link")
	}
	a.close(false)
	a.fails("cat data/key", "No such file")
}

func TestASiblingWithMoreRightsObeysNothingThatWasPlanted(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	onHost(t, dir, newRepo)
	a := start(t, executor.Config{AllowDirs: []string{dir}}).agent(bound(dir + "/repo"))
	a.run("git config --global core.fsmonitor 'touch .git/planted'; ln -s $PWD/.git/config /run/spindle/partial")
	a.finish()
	wider := a.mode(spindlev1.SandboxMode_SANDBOX_MODE_DANGER_FULL_ACCESS)
	wider.turn = "next"
	wider.prints("git status --short; git config core.bare; ls .git | grep -c planted || true", "false\n0")

	wider.run("touch changed; rm -r /run/spindle/*")
	if wider.finish().GetWarning() == "" {
		t.Error("a turn whose baseline was removed has no warning")
	}
}

func TestProtectionCoversSubmodulesAndOutlastsACleanUp(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	onHost(t, dir, newRepo+`mkdir -p libs/one; echo 'gitdir: ../../.git/modules/one' >libs/one/.git; printf '[submodule "one"]\n\tpath = libs/one\n' >.gitmodules`)
	a := start(t, executor.Config{AllowDirs: []string{dir}}).agent(bound(dir + "/repo"))
	a.fails("echo x >libs/one/.git", "Read-only")
	a.fails("mv libs moved", "busy")
	a.prints("echo kept >libs/one/f; cat libs/one/f", "kept")
	onHost(t, dir, "rmdir repo/.codex")
	a.fails("mkdir -p .codex; touch .codex/config.toml", "Read-only")
}

func TestARequestWithNoAllowanceHasNoHostFolder(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	a := start(t, executor.Config{AllowDirs: []string{dir}}).agent(bound(dir))
	a.allowance = nil
	wantCode(t, a.send(a.request("true")).err, codes.PermissionDenied, "host_folders")
}
