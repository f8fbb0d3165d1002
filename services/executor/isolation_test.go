package executor_test

import (
	"os"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
)

func TestNothingOfTheHostIsThere(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	a.prints("ls /etc/shadow /etc/ssh /etc/ssl/private /etc/npmrc /etc/pip.conf /etc/maven/settings.xml /root /sys 2>/dev/null || true", "")
	for _, dir := range []string{"/", "/usr", "/etc", "/dev", "/inputs"} {
		a.fails("touch "+dir+"/f", "Read-only file system")
	}
}

func TestAnotherTenantCannotUseTheSameIDs(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil).attach(9)
	request := a.request("echo ours | tee f; sleep 600")
	request.Yield = nil
	check(t, a.send(request).err)

	request.Scope.Owner.TenantId, request.Scope.Owner.Epoch = "rival", 1
	request.Command, request.Yield = "ls -A; echo theirs >f; echo end", durationpb.New(patience)
	if got := a.send(request); got.text() != "end\n" {
		t.Errorf("the rival got %q, %v; want an empty workspace of its own", got.text(), got.err)
	}
	_, err := a.DeleteWorkspace(t.Context(), &executorv1.DeleteWorkspaceRequest{TenantId: "rival", WorkspaceId: a.workspace.GetId()})
	check(t, err)
	_, err = a.CloseThread(t.Context(), &executorv1.CloseThreadRequest{TenantId: "rival", ThreadId: a.thread, DeleteFiles: true})
	check(t, err)
	a.prints("until [ -s f ]; do :; done; cat f", "ours")
	if len(a.processes()) != 1 {
		t.Errorf("listed %v", a.processes())
	}
}

func TestCommandsHaveNoPrivileges(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	n := start(t, executor.Config{AllowDirs: []string{dir}})
	for _, a := range []agent{n.agent(nil), n.agent(bound(dir))} {
		a.prints("grep ^Cap /proc/self/status | cut -f2 | sort -u", "0000000000000000")
		a.prints("grep -E '^(NoNewPrivs|Seccomp):' /proc/self/status | cut -f2 | xargs", "1 2")
		a.prints("cat /proc/1/task/*/status | grep -E '^Cap(Prm|Eff)' | cut -f2 | sort -u", "0000000000000000")
		a.prints("find /proc/sys/vm /proc/sys/fs/file-max /proc/sys/kernel/core_pattern -writable", "")
		a.prints("echo out >/dev/stdout; touch /var/tmp/f; ls /tmp/f", "out\n/tmp/f")
		a.fails("unshare --user true", "not permitted")
		a.fails("readlink -v /proc/1/fd/3", "Permission denied")
		a.fails("cat /proc/1/environ", "Permission denied")
		a.prints("echo kept >/dev/shm/f; for signal in $(seq 64); do kill -$signal 1; done; echo sent", "sent")
		a.prints("cat /dev/shm/f", "kept")
	}
}

func TestManagedWorkspaceIsNeverRoots(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	a.run("touch f")
	if uid := ownerOf(t, a.config.DataDir+"/workspaces/"+tenant+"/"+a.workspace.GetId()+"/files/f"); uid == 0 {
		t.Error("the command ran as the host's root")
	}
	if os.Geteuid() == 0 {
		a.prints("id -G", a.run("id -g"))
	}
}

func TestManagedModes(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	a.run("git init -q; mkdir out .codex; ln -s /etc away; echo home >~/f; echo tmp >/tmp/f; sleep 600 &")

	reader := a.mode(readOnly)
	reader.fails("touch f", "Read-only file system")
	_, err := reader.patch("*** Add File: f\n+x\n")
	wantCode(t, err, codes.InvalidArgument, "read-only file system")
	reader.prints("cat ~/f /tmp/f; touch ~/g /tmp/g /dev/shm/g; pgrep -c sleep || true", "home\ntmp\n0")

	granted := a.mode(readOnly, "/workspace/out")
	granted.run("touch out/f")
	granted.fails("touch f", "Read-only file system")
	a.mode(readOnly, "/workspace").run("touch f")
	wantCode(t, a.mode(readOnly, "/workspace/away").allowed(), codes.PermissionDenied, "out of the workspace")
	wantCode(t, a.mode(readOnly, "/workspace/none").allowed(), codes.InvalidArgument, "does not exist")

	// The default mode, spelled out, is the same sandbox.
	a.mode(spindlev1.SandboxMode_SANDBOX_MODE_WORKSPACE_WRITE).prints("pgrep -c sleep", "1")
}

func (a agent) allowed() error {
	_, err := a.CheckPermissions(a.t.Context(), &executorv1.CheckPermissionsRequest{TenantId: tenant, Workspace: a.workspace, Permissions: a.permissions, Allowance: a.allowance})
	return err
}
