package executor_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/spindle/spindle/internal/rpc"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

// initProcess returns the host's id for the init of the thread's one sandbox.
func (a agent) initProcess() int {
	a.t.Helper()
	wrappers := hostProcesses(a.thread + "/workspaces")
	if len(wrappers) != 1 {
		a.t.Fatalf("the thread has the sandboxes %v", wrappers)
	}
	statuses, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range statuses {
		if status, _ := os.ReadFile(path); strings.Contains(string(status), "\nPPid:\t"+filepath.Base(wrappers[0])+"\n") {
			pid, err := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			check(a.t, err)
			return pid
		}
	}
	a.t.Fatal("the sandbox has no init")
	return 0
}

func kill(t testing.TB, pid int) { check(t, syscall.Kill(pid, syscall.SIGKILL)) }

func TestSandboxLifetime(t *testing.T) {
	t.Parallel()
	n := start(t, executor.Config{ReleaseDelay: 5 * time.Millisecond})
	inTurn, serving := n.agent(nil), n.agent(nil)
	inTurn.run("echo kept >/dev/shm/f")
	serving.run("mkfifo end; read -r <end &")
	serving.finish()
	// Each of these is released only after the two above have been reviewed.
	for range 3 {
		finished := n.agent(nil)
		finished.run("true")
		finished.finish()
		eventually(t, "a finished turn's sandbox is released", func() bool { return finished.sandboxes() == 0 })
	}
	inTurn.prints("cat /dev/shm/f", "kept")
	serving.run("timeout 30 sh -c 'echo >end'")
	serving.finish()
	eventually(t, "the sandbox goes with its last process", func() bool { return serving.sandboxes() == 0 })
}

func TestIdleLimit(t *testing.T) {
	t.Parallel()
	n := start(t, executor.Config{ReleaseDelay: 5 * time.Millisecond, IdleLimit: 100 * time.Millisecond})
	abandoned, serving := n.agent(nil), n.agent(nil)
	abandoned.prints("sleep 0.3; echo a call is never idle", "a call is never idle")
	serving.session("sleep 600", false)
	serving.finish()
	eventually(t, "both are released", func() bool { return abandoned.sandboxes()+serving.sandboxes()+len(serving.processes()) == 0 })
}

func TestASessionsLastOutputOutlivesItsSandbox(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{ReleaseDelay: 5 * time.Millisecond}).agent(nil)
	a.run("mkfifo ~/end")
	id := a.session("read -r <~/end; echo last words; exit 4", false)
	a.run("echo >~/end")
	a.finish()
	eventually(t, "the sandbox is released", func() bool { return a.sandboxes() == 0 })
	if got := a.write(id, "", patience); got.text() != "last words\n" || got.GetExitCode() != 4 {
		t.Errorf("got %v, %v", got.ProcessResult, got.err)
	}
}

func TestCloseThreadDeletesItsFiles(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	outside := privateDir(t)
	writeFile(t, outside+"/f", "mine")
	a.run("echo kept >f; mkdir -p ~/mod/a/b; ln -s " + outside + " ~/mod/a/link; touch ~/mod/a/b/f; chmod 555 ~/mod/a ~/mod; chmod 0 ~/mod/a/b")
	a.close(true)
	a.close(true)
	a.stop()
	if left, _ := filepath.Glob(a.config.DataDir + "/[st]*/*/*"); len(left) != 0 {
		t.Errorf("left %v", left)
	}
	_, err := os.Stat(outside + "/f")
	check(t, err)
	start(t, executor.Config{DataDir: a.config.DataDir}).agentIn(a.workspace).prints("cat f", "kept")
}

// copyOfTests returns a command for a copy of the test binary, in a folder that every user can reach.
func copyOfTests(t *testing.T, args ...string) *exec.Cmd {
	dir := t.TempDir()
	check(t, os.Chmod(filepath.Dir(dir), 0o755))
	check(t, os.Chmod(dir, 0o755))
	// Were this process to write the copy, a fork could keep it open for writing and so unable to run.
	check(t, exec.Command("install", "-m", "755", fmt.Sprintf("/proc/%d/exe", os.Getpid()), dir+"/tests").Run())
	cmd := exec.CommandContext(t.Context(), dir+"/tests", args...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=/usr/bin:/bin", "HOME=/nonexistent"}
	return cmd
}

const childDataDir = "SPINDLE_TEST_DATA_DIR"

// serveForParent is an executor in a process of its own, started as nohup would start it, and with a strict umask.
func serveForParent(t *testing.T, dataDir string) {
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT)
	syscall.Umask(0o077)
	listener, err := rpc.Listen(t.Context(), "127.0.0.1:0")
	check(t, err)
	fmt.Println(listener.Addr())
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	check(t, executor.Run(ctx, executor.Config{Listener: listener, Mesh: mesh, DataDir: dataDir, Logger: slog.Default()}))
}

// startChild runs an executor in a process of its own. In that process, where the test runs again, it serves and returns nothing.
func startChild(t *testing.T) (*node, *exec.Cmd) {
	if dataDir := os.Getenv(childDataDir); dataDir != "" {
		serveForParent(t, dataDir)
		return nil, nil
	}
	t.Parallel()
	dataDir := privateDir(t)
	child := copyOfTests(t, "-test.run=^"+t.Name()+"$")
	child.Env = append(child.Env, childDataDir+"="+dataDir)
	_, err := child.StdinPipe()
	check(t, err)
	stdout, err := child.StdoutPipe()
	check(t, err)
	check(t, child.Start())
	address, err := bufio.NewReader(stdout).ReadString('\n')
	check(t, err)
	conn, err := mesh.Dial(strings.TrimSpace(address))
	check(t, err)
	n := &node{ExecutorServiceClient: executorv1.NewExecutorServiceClient(conn), t: t, config: executor.Config{DataDir: dataDir}}
	n.stop = sync.OnceFunc(func() {
		_ = child.Process.Kill()
		_ = child.Wait()
		conn.Close()
	})
	t.Cleanup(n.stop)
	return n, child
}

func TestSandboxesDieWithTheExecutor(t *testing.T) {
	n, child := startChild(t)
	if n == nil {
		return
	}
	// As in an upgrade, the binary is gone before the first sandbox starts.
	check(t, os.Remove(child.Path))
	a := n.agent(nil)
	a.prints("grep SigIgn /proc/self/status", "SigIgn:\t0000000000000000")
	_, err := a.PutInput(t.Context(), &executorv1.PutInputRequest{Owner: a.owner(), Name: "a/f", Data: []byte("input")})
	check(t, err)
	a.prints("umask; cat /etc/hostname /inputs/a/f", "0022\nsandbox\ninput")
	a.begin(t.Context(), a.request("setsid sh -c 'echo ready; sleep 600; : "+a.thread+"' & wait"))
	n.stop()
	eventually(t, "its processes are gone", func() bool { return len(hostProcesses(a.thread)) == 0 })

	n.restart().agentIn(a.workspace).run("true")
	if left, _ := filepath.Glob(fmt.Sprintf("/sys/fs/cgroup/pids/spindle-%d-*", child.Process.Pid)); len(left) != 0 {
		t.Errorf("the next executor left %v", left)
	}
}

func TestCgroupsLetTheNextStartEndAHungSandbox(t *testing.T) {
	needCgroups(t)
	n, _ := startChild(t)
	if n == nil {
		return
	}
	hung, nextDoor := n.agent(nil), start(t, executor.Config{}).agent(nil)
	hung.run("true")
	nextDoor.run("echo alive >/dev/shm/f")
	// An init that is stopped cannot see its socket close.
	process, err := os.FindProcess(hung.initProcess())
	check(t, err)
	t.Cleanup(func() { _ = process.Kill() })
	check(t, process.Signal(syscall.SIGSTOP))
	n.stop()
	if hung.sandboxes() != 1 {
		t.Fatal("the sandbox has ended by itself")
	}
	n.restart()
	eventually(t, "the hung sandbox is gone", func() bool { return hung.sandboxes() == 0 })
	nextDoor.prints("cat /dev/shm/f", "alive")
}

// Root and other users get their sandboxes in different ways, so root tries both.
func TestAsAnOrdinaryUser(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		start(t, executor.Config{}).agent(nil).prints("id -u", strconv.Itoa(os.Geteuid()))
		return
	}
	const sameUnderGVisor = "Limit$/gvisor|TestConformance/(Commands|Terminals|Files|Proxy|NextDoor)/gvisor|"
	cmd := copyOfTests(t, "-test.skip="+sameUnderGVisor+"TestCgroups|Toolchain|Registry|Flood|Announcements|AnyHistory|TestSubmodules|CacheOf|StoreIsDown|ThePatch|TestClone", "-test.timeout=5m")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: otherUser, Gid: otherUser}}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestBadConfig(t *testing.T) {
	t.Parallel()
	running := start(t, executor.Config{})
	running.workspace(nil)
	for mention, config := range map[string]executor.Config{
		"another executor":      {DataDir: running.config.DataDir},
		"/no/such/folder":       {DataDir: privateDir(t), AllowDirs: []string{"/no/such/folder"}},
		"/no/such/mount":        {DataDir: privateDir(t), Mounts: []string{"/no/such/mount"}},
		"narrower":              {DataDir: privateDir(t), Mounts: []string{"/"}},
		"10.0.0.0/99":           {DataDir: privateDir(t), AllowPrivate: []string{"10.0.0.0/99"}},
		`"A=B"`:                 {DataDir: privateDir(t), Env: map[string]string{"A=B": ""}},
		"data folder":           {},
		"runtime is bubblewrap": {DataDir: privateDir(t), Labels: map[string]string{"runtime": "gvisor"}},
		"no runtime":            {DataDir: privateDir(t), Sandboxes: executor.Sandboxes{Runtime: "runc"}},
	} {
		var err error
		config.Listener, err = rpc.Listen(t.Context(), "127.0.0.1:0")
		check(t, err)
		if err := executor.Run(t.Context(), config); err == nil || !strings.Contains(err.Error(), mention) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want one line with %q", err, mention)
		}
	}
}

func TestTheInitStartsBeforeTheLargeLibraries(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	check(t, err)
	// With no socket to an executor, the init gives up as soon as it has taken over.
	trace, _ := exec.Command("bwrap", "--unshare-user", "--unshare-pid", "--as-pid-1", "--ro-bind", "/", "/",
		"--setenv", "GODEBUG", "inittrace=1", self, wire.InitArg).CombinedOutput()
	if !strings.Contains(string(trace), "init os @") || strings.Contains(string(trace), "protobuf/types") {
		t.Errorf("the init ran after these:\n%s", trace)
	}
}
