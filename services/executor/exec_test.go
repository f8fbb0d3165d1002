package executor_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/captest"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
)

func TestProve(t *testing.T) {
	t.Parallel()
	_, err := executor.Prove(t.Context(), executor.Sandboxes{})
	check(t, err)
}

func TestExec(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	const command = `echo out; echo err >/dev/stderr; printf '\xff\0'; cat; exit 3`
	got := a.send(a.request(command))
	if got.text() != "out\nerr\n\xff\x00" || got.GetExitCode() != 3 || got.GetLines() != 2 || got.GetSessionId() != 0 ||
		got.GetCommand() != command || got.GetCwd() != "/workspace" || got.GetWallTime().AsDuration() <= 0 {
		t.Errorf("got %v, %v", got.ProcessResult, got.err)
	}
	if got := a.send(a.request("kill -TERM $$")); got.GetExitCode() != 143 {
		t.Errorf("a signal gave %v, %v", got.ProcessResult, got.err)
	}
	a.prints("wc -c <<EOF\n"+strings.Repeat("x", 1<<20-1)+"\nEOF", "1048576")

	a.run("mkdir sub")
	request := a.request(`echo $0 $PWD`)
	request.Workdir, request.Shell = "sub", "sh"
	if got := a.send(request); !strings.HasSuffix(got.text(), "/sh /workspace/sub\n") || got.GetCwd() != "/workspace/sub" {
		t.Errorf("got %v, %v", got.ProcessResult, got.err)
	}
}

func TestExecRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	for mention, spoil := range map[string]func(*executorv1.ExecRequest){
		"/workspace/nowhere": func(r *executorv1.ExecRequest) { r.Workdir = "nowhere" },
		"not a directory":    func(r *executorv1.ExecRequest) { r.Workdir = "/etc/passwd" },
		"nosh":               func(r *executorv1.ExecRequest) { r.Shell = "nosh" },
		"NUL":                func(r *executorv1.ExecRequest) { r.Command += "\x00" },
		"call's id":          func(r *executorv1.ExecRequest) { r.Call.Id = "" },
		"tenant_id":          func(r *executorv1.ExecRequest) { r.Scope.Owner.TenantId = ".." },
		"thread_id":          func(r *executorv1.ExecRequest) { r.Scope.Owner.ThreadId = "a/b" },
		"workspace_id":       func(r *executorv1.ExecRequest) { r.Scope.Workspace = nil },
		"sandbox_mode":       func(r *executorv1.ExecRequest) { r.Scope.Permissions = &spindlev1.Permissions{SandboxMode: 9} },
	} {
		request := a.request("touch ran")
		spoil(request)
		wantCode(t, a.send(request).err, codes.InvalidArgument, mention)
	}
	a.prints("ls", "")
}

func TestEnvironmentIsBuilt(t *testing.T) {
	t.Setenv("HOST_ONLY", "inherited")
	path := executor.Home + "/tools:" + executor.DefaultPath
	n := start(t, executor.Config{Env: map[string]string{"A": "operator", "B": "operator", "PATH": path}})
	a := n.agent(&spindlev1.EnvironmentSpec{Env: map[string]string{"B": "$(own) 'x'", "PAGER": "less"}})
	a.prints(`echo "$A|$B|$HOST_ONLY|$GOMAXPROCS|$PAGER|$TERM|$LC_ALL|$NO_COLOR|$HOME"`, "operator|$(own) 'x'|||cat|dumb|C.UTF-8|1|"+executor.Home)
	a.prints(`getent passwd "$(id -un)" | cut -d: -f6; ls /proc/self/fd | xargs`, executor.Home+"\n0 1 2 3")

	a.run("echo echo profile >~/.profile")
	login := a.request("echo $PATH")
	login.Login = true
	if got := a.send(login); got.text() != "profile\n"+path+"\n" {
		t.Errorf("a login shell printed %q, %v", got.text(), got.err)
	}
}

func TestNoPagerEditorOrPromptWaits(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	a.run(`git init -q && for i in $(seq 12); do echo $i >f; git add f; git commit -qm "change $i"; done
		git checkout -qb side HEAD~1 && echo clash >f && git commit -qam side`)
	request := a.request(`test -t 0 && git log && ! git rebase main && echo both >f && git add f && git rebase --continue &&
		! printf 'protocol=https\nhost=example.invalid\n' | git credential fill`)
	request.Tty = true
	got := a.send(request)
	if !got.exited() || got.GetExitCode() != 0 || got.GetLines() < 60 || !strings.Contains(got.text(), "prompts disabled") {
		t.Errorf("got %v, %v", got.ProcessResult, got.err)
	}
}

func TestTerminalSession(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	id := a.session(`read -r name </dev/tty; echo "hello $name $(stty size)"; exit 7`, true)
	if got := a.write(id, "", 0); got.GetSessionId() != id || got.exited() {
		t.Errorf("a poll gave %v, %v", got.ProcessResult, got.err)
	}
	// Sessions belong to the thread, not to one of its sandboxes.
	got := a.mode(readOnly).write(id, "Ada\n", patience)
	if !strings.HasSuffix(got.text(), "hello Ada 24 80\r\n") || got.GetExitCode() != 7 || got.GetSessionId() != 0 {
		t.Errorf("the answer gave %v, %v", got.ProcessResult, got.err)
	}
	wantCode(t, a.write(id, "", 0).err, codes.InvalidArgument, fmt.Sprint(id))
}

func TestInterrupt(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	for _, tty := range []bool{false, true} {
		id := a.session("exec sleep 600", tty)
		a.run("until pgrep -x sleep; do :; done")
		if !tty {
			wantCode(t, a.write(id, "text", 0).err, codes.InvalidArgument, "tty=true")
		}
		if got := a.write(id, "\x03", patience); got.GetExitCode() != 130 {
			t.Errorf("with tty %v, got %v, %v", tty, got.ProcessResult, got.err)
		}
	}
}

func TestUnreadInputHoldsUpNoCall(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	a := start(t, executor.Config{}).agent(nil)
	id := a.session("stty raw -echo; touch raw; exec sleep 600", true)
	a.run("until [ -e raw ]; do sleep 0.01; done")
	var err error
	for i := 0; err == nil && i < 100; i++ {
		err = a.write(id, strings.Repeat("x", 1<<18), 0).err
	}
	wantCode(t, err, codes.InvalidArgument, "earlier input")
}

func TestEachCallReturnsOnlyNewOutput(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	request := a.request("for i in $(seq 20); do echo $i; sleep 0.005; done")
	request.Yield = nil
	got := a.send(request)
	all := got.text()
	for id := got.GetSessionId(); !got.exited(); all += got.text() {
		got = a.write(id, "", 20*time.Millisecond)
		check(t, got.err)
	}
	if want := a.run("seq 20") + "\n"; all != want {
		t.Errorf("the pieces add up to %q", all)
	}
}

// It runs alone, because it watches the memory of the whole process.
func TestFloodLeavesMemoryFlat(t *testing.T) {
	captest.Cap(t)
	a := start(t, executor.Config{}).agent(nil)
	a.run("true")
	const size = 1 << 30
	request := a.request(fmt.Sprintf("echo first; head -c %d /dev/zero; echo; echo last", size))
	request.MaxOutputBytes = 1000
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got := a.send(request)
	runtime.ReadMemStats(&after)

	if len(got.GetHead()) != 500 || len(got.GetTail()) != 500 || got.GetOmittedBytes() != size+12-1000 || got.GetLines() != 3 ||
		!strings.HasPrefix(got.text(), "first\n") || !strings.HasSuffix(got.text(), "\nlast\n") {
		t.Errorf("got %v, %v", got.ProcessResult, got.err)
	}
	if len(got.preview) == 0 || len(got.preview) > 256<<10 {
		t.Errorf("the preview has %d bytes", len(got.preview))
	}
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 32<<20 {
		t.Errorf("allocated %d MiB in all", allocated>>20)
	}
}

func TestBackgroundProcessKeepsThePipe(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	a.prints("mkfifo go done; (read -r <go; head -c 5000000 /dev/zero && echo survived >done) & echo started", "started")
	a.prints("echo >go; cat done", "survived")
}

func TestCancelKillsJustThatTree(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	a.run("setsid sleep 601 &>/dev/null &")
	kept := a.session("sleep 602", false)
	request := a.request(`trap '' TERM INT HUP; sleep 700 & setsid sleep 701 & (env -i setsid sh -c 'sleep 702 &' &)
		until [ "$(pgrep -cx sleep)" = 5 ]; do :; done; echo ready; sleep 703`)
	stream := a.begin(t.Context(), request)
	a.cancel(request.GetCall().GetId())
	a.prints("pgrep -ax sleep | cut -d' ' -f3 | sort | xargs", "601 602")
	wantCode(t, gather(stream, nil).err, codes.Canceled, "")
	wantCode(t, a.send(request).err, codes.Canceled, "")

	listed := a.processes()
	if len(listed) != 1 || listed[0].GetSessionId() != kept || listed[0].GetCommand() != "sleep 602" ||
		listed[0].GetCwd() != "/workspace" || listed[0].GetEnvironmentId() != a.workspace.GetId() {
		t.Errorf("listed %v", listed)
	}
	a.close(false)
	if len(a.processes()) != 0 || a.sandboxes() != 0 {
		t.Errorf("left %v in %d sandboxes", a.processes(), a.sandboxes())
	}
}

func TestCancelSparesAnAnsweredCallUnlessAWriteWaits(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	request := a.request("read -r; echo ready; sleep 600")
	request.Tty, request.Yield = true, nil
	id := a.send(request).GetSessionId()
	a.cancel(request.GetCall().GetId())

	write := a.stdin(id, "\n", patience)
	stream, err := a.WriteStdin(t.Context(), write)
	check(t, err)
	awaitPreview(t, stream, "ready")
	a.cancel(write.GetCall().GetId())
	wantCode(t, gather(stream, nil).err, codes.Canceled, "")
	a.prints(`set -- /proc/[0-9]*; echo $#`, "2") // The init and this shell.
}

func TestSessionEviction(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	a := start(t, executor.Config{}).agent(nil)
	a.run("mkfifo end")
	var ids []int32
	for i := range 64 {
		command := fmt.Sprint("exec sleep ", 1000+i)
		if i == 10 {
			command = "read -r <end"
		}
		ids = append(ids, a.session(command, false))
	}
	a.run("echo >end")
	eventually(t, "one has exited", func() bool { return len(a.processes()) == 63 })
	check(t, a.write(ids[0], "", 0).err)

	a.session("sleep 2000", false)
	wantCode(t, a.write(ids[10], "", 0).err, codes.InvalidArgument, "no session")
	a.session("sleep 2001", false)
	wantCode(t, a.write(ids[1], "", 0).err, codes.InvalidArgument, "no session")
	a.prints("pgrep -afx 'sleep 100[012]' | cut -d' ' -f3 | sort | xargs", "1000 1002")
}
