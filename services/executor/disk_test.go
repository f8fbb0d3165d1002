package executor_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
)

const smallDiskVariable = "SPINDLE_TEST_SMALL_DISK"

// onSmallDisk returns a folder of 16 MiB. To have one, it runs the test again in namespaces of its own, and then returns nothing.
func onSmallDisk(t *testing.T) string {
	if dir := os.Getenv(smallDiskVariable); dir != "" {
		return dir
	}
	self, err := os.Executable()
	check(t, err)
	dir := privateDir(t)
	args := []string{"--dev-bind", "/", "/", "--size", "16777216", "--tmpfs", dir, "--die-with-parent", self, "-test.run=^" + t.Name() + "$"}
	if os.Geteuid() == 0 {
		args = append([]string{"--cap-add", "ALL"}, args...)
	}
	cmd := exec.CommandContext(t.Context(), "bwrap", args...)
	cmd.Env = append(os.Environ(), smallDiskVariable+"="+dir)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
	return ""
}

func TestTheDiskFills(t *testing.T) {
	t.Parallel()
	disk := onSmallDisk(t)
	if disk == "" {
		return
	}
	r, f := newRoster(t), newForge(t, false)
	onHost(t, f.dir, newRepo)
	first, second := pair(t, executor.Config{DataDir: disk, Orchestrator: r.address, AllowPrivate: reachesForges.AllowPrivate})
	idle, unsaved, filler, newcomer := first.agent(f.source("", nil)), first.agent(nil), first.agent(nil), first.agent(nil)
	idle.run("echo kept >f")
	kept := idle.conclude()
	unsaved.run("echo unsaved >f")
	unsaved.finish()
	newcomer.wantRoom(true)

	filler.fails("cat /dev/urandom >large", "No space left")
	r.await("no capacity", func(m *spindlev1.Member) bool { return m.GetCapacity() == 0 })
	eventually(t, "the idle copy and the cache are evicted", func() bool {
		left, _ := filepath.Glob(disk + "/repositories/*/*")
		_, err := os.Stat(filepath.Join(disk, "workspaces", tenant, idle.workspace.GetId(), "files"))
		return len(left) == 0 && err != nil
	})
	idle.nextTurn().wantRoom(false)
	wantCode(t, idle.send(idle.request("true")).err, codes.OutOfRange, "has left")
	wantCheckpoint(t, idle.handOver(), kept)
	idle.movedTo(second, kept).prints("cat f", "kept")

	filler.fails("cat /dev/urandom >>large", "No space left")
	_, err := first.create(uuid.NewString(), nil, nil)
	wantCode(t, err, codes.Unavailable, "full")
	_, err = first.PutInput(t.Context(), &executorv1.PutInputRequest{Owner: newcomer.owner(), Name: "large", Data: make([]byte, 4<<20)})
	wantCode(t, err, codes.Unavailable, "no space")
	back := idle.movedTo(first, kept)
	call := back.request("cat f")
	wantCode(t, back.send(call).err, codes.Unavailable, "full")

	// With no room for its checkpoint the workspace cannot move, so its next turn may run here.
	_, err = filler.await(filler.park())
	wantCode(t, err, codes.DataLoss, "not in the object store")
	_, err = first.HandOver(t.Context(), &executorv1.HandOverRequest{TenantId: tenant, Workspace: filler.workspace})
	wantCode(t, err, codes.Unavailable, "full")
	filler = filler.nextTurn()
	filler.wantRoom(true)
	filler.run("rm large")

	r.await("capacity", func(m *spindlev1.Member) bool { return m.GetCapacity() > 0 })
	if got := back.send(call); got.text() != "kept\n" {
		t.Errorf("got %q, %v", got.text(), got.err)
	}
	unsaved.nextTurn().wantRoom(true)
	unsaved.prints("cat f", "unsaved")
	filler.conclude()
}
