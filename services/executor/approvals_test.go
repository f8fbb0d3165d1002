package executor_test

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
)

func (a agent) reading(paths ...string) agent {
	a.permissions = &spindlev1.Permissions{ReadablePaths: paths}
	return a
}

func TestKillOnYield(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	request := a.request("echo quick")
	request.KillOnYield = true
	if got := a.send(request); got.GetTimedOut() || got.text() != "quick\n" {
		t.Errorf("a quick command gave %v, %v", got.ProcessResult, got.err)
	}
	request = a.request("setsid sleep 600 & sleep 600")
	request.KillOnYield, request.Yield = true, durationpb.New(100*time.Millisecond)
	if got := a.send(request); !got.GetTimedOut() || got.GetExitCode() != 137 || got.GetSessionId() != 0 {
		t.Errorf("a slow command gave %v, %v", got.ProcessResult, got.err)
	}
	a.prints("cat /proc/[0-9]*/comm | grep -c sleep || true", "0")
}

func TestACallWithoutATurnIsDroppedOnceDelivered(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	a.turn = ""
	request := a.request("echo >>count")
	check(t, a.send(request).err)
	wantCode(t, a.send(request).err, codes.DataLoss, "no longer kept")
	a.prints("wc -l <count", "1")
}

func TestBlockedHostsAreReported(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil).reaching(serverAddress)
	private := serve(t, files{"/": "private"})
	stream := a.begin(t.Context(), a.request("mkfifo go; echo ready; read <go; curl -s http://late.test"))
	got := a.send(a.request("curl -s http://A.test:81 https://a.test " + private + " 'http://[2001:db8::1]/'"))
	if want := []string{"a.test", "[2001:db8::1]"}; !slices.Equal(got.GetBlockedHosts(), want) {
		t.Errorf("got %q, want %q", got.GetBlockedHosts(), want)
	}
	check(t, a.reaching(got.GetBlockedHosts()...).allowed())
	a.run("echo >go")
	if got := gather(stream, nil).GetBlockedHosts(); !slices.Contains(got, "late.test") {
		t.Errorf("a call that overlapped others got %q", got)
	}
	if got := a.send(a.request("true")).GetBlockedHosts(); got != nil {
		t.Errorf("a later call got %q", got)
	}
	if got := a.send(a.request("curl -s 'http://h[1-40].test'")).GetBlockedHosts(); len(got) != 16 {
		t.Errorf("40 hosts gave %d", len(got))
	}
	session := a.session("read; curl -s http://typed.test", true)
	if listed := a.processes(); len(listed) != 1 || !proto.Equal(listed[0].GetPermissions(), a.permissions) {
		t.Errorf("the processes are %v", listed)
	}
	if got := a.write(session, "\n", patience).GetBlockedHosts(); !slices.Equal(got, []string{"typed.test"}) {
		t.Errorf("a write got %q", got)
	}
}

func TestReadablePaths(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	onHost(t, dir, "umask 022; mkdir -p ok/project ok/docs no; echo doc >ok/docs/f; chmod 666 ok/docs/f; ln -s ../docs ok/project/docs; ln -s ../../no ok/project/no")
	n := start(t, executor.Config{AllowDirs: []string{dir + "/ok"}})
	a := n.agent(bound(dir + "/ok/project"))
	for _, a := range []agent{a, n.agent(nil)} {
		a.reading(dir+"/ok/docs").prints("cat "+dir+"/ok/docs/f", "doc")
		a.reading(dir+"/ok/docs").fails("touch "+dir+"/ok/docs/f", "Read-only file system")
		a.fails("test -s "+dir+"/ok/docs/f", "")
		wantCode(t, a.reading(dir+"/no").allowed(), codes.PermissionDenied, "--allow-dir")
		wantCode(t, a.reading(dir+"/ok/missing").allowed(), codes.InvalidArgument, "does not exist")
	}
	a.reading(dir+"/ok/docs").prints("cat docs/f", "doc")
	wantCode(t, a.reading(dir+"/ok/project/docs").allowed(), codes.PermissionDenied, "symbolic link")
	a.reading(dir + "/ok").run("touch new")
	wantCode(t, a.reading(dir+"/ok/project/no").allowed(), codes.PermissionDenied, "--allow-dir")
}

func TestPathsThatASandboxHasAnyway(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	n := start(t, executor.Config{AllowDirs: []string{dir}})
	for _, a := range []agent{n.agent(bound(dir)), n.agent(nil)} {
		root := a.workspace.GetEnvironment().GetRoot()
		own := []string{"/tmp", "/tmp/out/", executor.Home + "/.cache", root, root + "/new/deep"}
		a.run("echo private >/tmp/mine")
		a.grant(own...).prints("mkdir -p /tmp/out ~/.cache new/deep && cat /tmp/mine", "private")
		a.reading(append(own, "/usr/bin", "/inputs/f")...).prints("touch f && cat /tmp/mine", "private")
		wantCode(t, a.mode(readOnly, root+"/missing").allowed(), codes.InvalidArgument, "grant a folder above it")
	}
}
