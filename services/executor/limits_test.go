package executor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/captest"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
)

const mebibyte = 1 << 20

// hold is a command that takes some MiB of memory, a little at a time, and keeps them.
func hold(mebibytes int) string {
	return fmt.Sprintf(`perl -e '$|=1; for (1..%d) { push @all, "x" x (1<<20); select(undef, undef, undef, 0.002) } print "ready\n"; sleep 600'`, mebibytes)
}

func (a agent) allowing(limits *spindlev1.Resources) agent {
	a.allowance = &spindlev1.Allowance{Sandbox: limits}
	return a
}

func (n *node) agentWith(limits *spindlev1.Resources) agent {
	return n.agent(&spindlev1.EnvironmentSpec{Resources: limits})
}

func (o outcome) tells(words string) bool {
	return slices.ContainsFunc(o.GetLimitNotices(), func(notice string) bool { return strings.Contains(notice, words) })
}

// isEnded checks that a command is killed, and that its call says for which limit.
func (a agent) isEnded(command, limit string) {
	a.t.Helper()
	got := a.send(a.request(command + "; echo went on"))
	if got.GetExitCode() != 137 || strings.Contains(got.text(), "went on") || !got.tells("its limit of "+limit+", so this command was ended") {
		a.t.Errorf("%s\nexit code %d, error %v, notices %q, output %q", command, got.GetExitCode(), got.err, got.GetLimitNotices(), got.text())
	}
}

// bystander starts a server, and returns the check that it and its sandbox still run.
func (a agent) bystander() (unharmed func()) {
	pid := a.run("echo kept >/dev/shm/mark; sleep 600 >/dev/null 2>&1 & echo $!")
	return func() {
		a.t.Helper()
		a.prints("kill -0 "+pid+" && cat /dev/shm/mark", "kept")
	}
}

// needCgroups fails a test that this host cannot run. Its name must start with TestCgroups.
func needCgroups(t *testing.T) {
	t.Helper()
	if proof, err := executor.Prove(t.Context(), executor.Sandboxes{}); err != nil || len(proof.Unenforced) > 0 {
		t.Fatalf("this test needs cgroups (%v; %s): %s", err, proof.Reason, proof.Advice)
	}
}

func TestMemoryLimit(t *testing.T) {
	t.Parallel()
	onEachRuntime(t, func(t *testing.T, n *node) {
		captest.Cap(t)
		a := n.agentWith(&spindlev1.Resources{MemoryBytes: 128 * mebibyte})
		own, neighbours := a.bystander(), n.agent(nil).bystander()
		a.isEnded(hold(2000), "128 MiB of memory")
		own()
		neighbours()
		if got := a.send(a.request("head -c 100M /dev/zero >/dev/shm/f")); !strings.Contains(got.text(), "No space left") || len(got.GetLimitNotices()) > 0 {
			t.Errorf("filling /dev/shm gave %q, %q, %v", got.text(), got.GetLimitNotices(), got.err)
		}
	})
}

func TestSiblingsShareTheirLimits(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{Sandboxes: executor.Sandboxes{Limits: executor.Limits{MemoryBytes: 256 * mebibyte}}}).agent(nil)
	large := a.session(hold(200), true)
	eventually(t, "the first has its memory", func() bool { return strings.Contains(a.write(large, "", 10*time.Millisecond).text(), "ready") })
	other := a.agentIn(a.workspace) // Another thread has limits of its own.
	other.begin(t.Context(), other.request(hold(200)))

	sibling := a.mode(readOnly)
	sibling.session(hold(160), false)
	got := a.write(large, "", patience)
	if got.GetExitCode() != 137 || !got.tells("256 MiB of memory, so this command was ended") {
		t.Errorf("the larger command got %v, %v", got.ProcessResult, got.err)
	}
	sibling.prints("pgrep -c perl", "1")
}

func TestCgroupsCountSharedMemory(t *testing.T) {
	t.Parallel()
	needCgroups(t)
	a := start(t, executor.Config{}).agentWith(&spindlev1.Resources{MemoryBytes: 128 * mebibyte})
	a.run("head -c 60M /dev/zero >/dev/shm/f")
	a.isEnded(hold(90), "128 MiB of memory")
	a.run("rm /dev/shm/f")
	a.begin(t.Context(), a.request(hold(90)))
}

// The command takes memory too quickly to be caught, unless the machine is very busy. Either way, it must be the one to go.
func TestCgroupsBoundMemoryAndSpareTheInit(t *testing.T) {
	t.Parallel()
	needCgroups(t)
	a := start(t, executor.Config{}).agentWith(&spindlev1.Resources{MemoryBytes: 32 * mebibyte})
	a.prints("echo kept >/dev/shm/mark; cat /proc/self/oom_score_adj", "1000")
	got := a.send(a.request(`dd if=/dev/zero of=/dev/null bs=1G count=1`))
	if got.GetExitCode() != 137 || !got.tells("32 MiB of memory") {
		t.Errorf("got %v, %v", got.ProcessResult, got.err)
	}
	a.prints("cat /dev/shm/mark", "kept")
}

func TestProcessLimit(t *testing.T) {
	t.Parallel()
	onEachRuntime(t, func(t *testing.T, n *node) {
		captest.Cap(t)
		a := n.agentWith(&spindlev1.Resources{Processes: 24})
		own, neighbours := a.bystander(), n.agent(nil).bystander()
		// Each process starts others, in sessions of their own, up to a few hundred in all. A fork that fails is undefined,
		// and must not count as zero: gVisor deadlocks on a setsid that orphans the caller's children.
		a.isEnded(`perl -MPOSIX -e 'for (1..8) { setsid if (fork // 1) == 0 } sleep 600'`, "24 processes and threads")
		a.prints("pgrep -c perl || true", "0")
		own()
		neighbours()
	})
}

func TestABackgroundCommandsEndIsToldToTheNext(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agentWith(&spindlev1.Resources{MemoryBytes: 64 * mebibyte})
	a.run("mkfifo /tmp/go; (read </tmp/go; " + hold(2000) + ") >/dev/null 2>&1 & echo $! >/tmp/pid")
	got := a.send(a.request("echo >/tmp/go; while kill -0 $(cat /tmp/pid) 2>/dev/null; do sleep 0.01; done"))
	if got.GetExitCode() != 0 || !got.tells(`64 MiB of memory, so another command, which ran "perl", was ended`) {
		t.Errorf("got %v, %v", got.ProcessResult, got.err)
	}
	if again := a.send(a.request("true")).GetLimitNotices(); len(again) > 0 {
		t.Errorf("told again: %q", again)
	}
}

func TestCgroupsThrottle(t *testing.T) {
	t.Parallel()
	needCgroups(t)
	onEachRuntime(t, func(t *testing.T, n *node) {
		captest.Cap(t)
		a := n.agent(nil)
		a.run("true")
		a = a.allowing(&spindlev1.Resources{CpuMillis: 100})
		got := a.send(a.request(`perl -e '1 while (times)[0] + (times)[1] < 0.3'`))
		if got.GetExitCode() != 0 || !got.tells("0.1 CPUs, so its commands were slowed down") {
			t.Errorf("got %v, %v", got.ProcessResult, got.err)
		}
	})
}

// fill writes files without end, at some tens of MiB a second.
const fill = `perl -e 'for ($i = 0; $i < 1000; $i++) { open F, ">", "$ARGV[0]/junk$i"; print F "x" x (1<<20); close F; select(undef, undef, undef, 0.01) }' `

func TestDiskLimit(t *testing.T) {
	t.Parallel()
	onEachRuntime(t, func(t *testing.T, n *node) {
		captest.Cap(t)
		a := n.agentWith(&spindlev1.Resources{DiskBytes: 16 * mebibyte})
		own, neighbour := a.bystander(), n.agent(nil)
		a.run("head -c 6M /dev/zero >~/f; head -c 6M /dev/zero >f")
		a.mode(readOnly).isEnded(fill+"/tmp", "16 MiB of disk")
		own()
		neighbour.run("head -c 20M /dev/zero >f")

		if got := a.send(a.request("ulimit -f unlimited; echo more >g")); got.GetExitCode() == 0 || !got.tells("16 MiB of disk, so it is full") {
			t.Errorf("writing to a full disk gave %v, %v", got.ProcessResult, got.err)
		}
		_, err := a.patch("*** Add File: h\n+x\n")
		wantCode(t, err, codes.InvalidArgument, "16 MiB of disk")
		a.close(false)
		a.fails("/bin/echo more >g; exit", "")

		if got := a.send(a.request("rm /tmp/junk*")); got.GetExitCode() != 0 || len(got.GetLimitNotices()) > 0 {
			t.Errorf("making room gave %v, %v", got.ProcessResult, got.err)
		}
		a.prints("echo more >g; cat g", "more")
	})
}

func TestDiskSpaceCannotBeHidden(t *testing.T) {
	t.Parallel()
	n := start(t, executor.Config{})
	for _, command := range []string{
		`perl -e 'open F, ">f"; unlink "f"; for (1..1000) { print F "x" x (1<<20); select(undef, undef, undef, 0.01) }'`,
		`perl -e 'for (1..200000) { mkdir "d$_"; select(undef, undef, undef, 0.01) unless $_ % 20 }'`,
		"mkdir -m 300 locked; " + fill + "locked",
	} {
		n.agentWith(&spindlev1.Resources{DiskBytes: 4 * mebibyte}).isEnded(command, "4.0 MiB of disk")
	}
	n.agent(nil).fails("fallocate -l 1M f", "not supported")
}

func TestOnlyChangesCountInABoundFolder(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	check(t, os.WriteFile(dir+"/theirs", make([]byte, 16*mebibyte), 0o644))
	time.Sleep(20 * time.Millisecond) // File systems' clocks are coarse.
	spec := bound(dir)
	spec.Resources = &spindlev1.Resources{DiskBytes: 8 * mebibyte}
	a := start(t, executor.Config{AllowDirs: []string{dir}}).agent(spec)
	a.isEnded(fill+".", "8.0 MiB of disk")
	a.run("rm junk*")
	a.run("echo more >g")
}

func TestLimitsComeFromTheAllowanceOrTheExecutor(t *testing.T) {
	t.Parallel()
	n := start(t, executor.Config{Sandboxes: executor.Sandboxes{Limits: executor.Limits{MemoryBytes: 64 * mebibyte}}})
	more := &spindlev1.Resources{MemoryBytes: 96 * mebibyte}
	request := &executorv1.CreateWorkspaceRequest{TenantId: tenant, WorkspaceId: uuid.NewString(), Spec: &spindlev1.EnvironmentSpec{Resources: more}}
	_, err := n.createFrom(request, nil)
	wantCode(t, err, codes.PermissionDenied, "asks for 96 MiB of memory, and a sandbox may have 64 MiB")

	request.Allowance = &spindlev1.Allowance{Sandbox: &spindlev1.Resources{MemoryBytes: 128 * mebibyte}}
	workspace, err := n.createFrom(request, nil)
	check(t, err)
	a := n.agentIn(workspace)
	a.allowing(request.GetAllowance().GetSandbox()).isEnded(hold(2000), "96 MiB of memory")
	a.allowing(&spindlev1.Resources{MemoryBytes: 48 * mebibyte}).isEnded(hold(2000), "48 MiB of memory")
	a.isEnded(hold(2000), "64 MiB of memory")
	n.agent(nil).allowing(request.GetAllowance().GetSandbox()).isEnded(hold(2000), "128 MiB of memory")
}

func TestCgroupsGoWithTheirSandboxes(t *testing.T) {
	t.Parallel()
	needCgroups(t)
	a := start(t, executor.Config{}).agent(nil)
	a.run("true")
	memberships, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", a.initProcess()))
	check(t, err)
	var dirs []string
	for line := range strings.Lines(string(memberships)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); strings.Contains(fields[2], "/spindle-") {
			dirs = append(dirs, filepath.Join("/sys/fs/cgroup", fields[1], fields[2]))
		}
	}
	exists := func(dir string) bool {
		_, err := os.Stat(dir)
		return err == nil
	}
	had := slices.ContainsFunc(dirs, exists)
	if a.close(false); !had || slices.ContainsFunc(dirs, exists) {
		t.Errorf("the cgroups %q were never there, or are left", dirs)
	}
}
