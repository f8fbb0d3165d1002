package executor_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/captest"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor"
)

func TestACallRunsOnce(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	a.run("mkfifo go")
	request := a.request("echo once >>count; echo ready; read -r <go; echo done")
	ctx, drop := context.WithCancel(t.Context())
	a.begin(ctx, request)
	drop()

	successor := a.attach(2)
	request.Scope = successor.scope()
	reattached := successor.begin(t.Context(), request)
	var repeats sync.WaitGroup
	for range 4 {
		repeats.Go(func() {
			if got := successor.send(request); got.text() != "ready\ndone\n" {
				t.Errorf("a repeat got %v, %v", got.ProcessResult, got.err)
			}
		})
	}
	successor.run("echo >go")
	repeats.Wait()
	if got := gather(reattached, nil); got.text() != "ready\ndone\n" || got.text() != successor.send(request).text() {
		t.Errorf("the new owner got %v, %v", got.ProcessResult, got.err)
	}

	successor.confirmed = []string{request.GetCall().GetId()}
	successor.run("true")
	wantCode(t, successor.send(request).err, codes.DataLoss, "no longer kept")
	successor.prints("cat count", "once")
}

func TestPatchesAndInputRunOnce(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	a.run("echo a >f")
	patch := &executorv1.ApplyPatchRequest{Scope: a.scope(), Call: a.newCall(), Patch: "*** Begin Patch\n*** Update File: f\n@@\n+b\n*** End Patch"}
	id := a.session("cat >>f", true)
	write := a.stdin(id, "c\n", 0)
	for range 2 {
		_, err := a.ApplyPatch(t.Context(), patch)
		check(t, err)
		check(t, gather(a.WriteStdin(t.Context(), write)).err)
	}
	check(t, a.write(id, "\x04", patience).err)
	a.prints("xargs <f", "a b c")

	exec := a.request("true")
	exec.Call = patch.GetCall()
	wantCode(t, a.send(exec).err, codes.InvalidArgument, "another method")
}

func TestUnconfirmedResultsAreBoundedYetNeverRunAgain(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	n := start(t, executor.Config{})
	for command, count := range map[string]int{"head -c 1048576 /dev/zero": 40, ":": 256} {
		a := n.agent(nil)
		first := a.request("echo once >>count")
		check(t, a.send(first).err)
		for range count {
			a.run(command)
		}
		wantCode(t, a.send(first).err, codes.DataLoss, "no longer kept")
		a.prints("cat count", "once")
	}
}

func TestAnOlderEpochIsFenced(t *testing.T) {
	t.Parallel()
	old := start(t, executor.Config{}).agent(nil)
	newer := old
	newer.epoch = 5
	newer.run("true")

	ctx := t.Context()
	_, attach := old.Attach(ctx, &executorv1.AttachRequest{Owner: old.owner()})
	_, patch := old.patch("*** Add File: ran\n+x\n")
	_, cancel := old.Cancel(ctx, &executorv1.CancelRequest{Owner: old.owner()})
	_, read := old.ReadFile(ctx, &executorv1.ReadFileRequest{Scope: old.scope(), Path: "f"})
	_, put := old.PutInput(ctx, &executorv1.PutInputRequest{Owner: old.owner(), Name: "f"})
	_, finish := old.FinishTurn(ctx, &executorv1.FinishTurnRequest{Scope: old.scope()})
	for _, err := range []error{attach, patch, cancel, read, put, finish, old.send(old.request("touch ran")).err, old.write(1000, "", 0).err} {
		wantCode(t, err, codes.Aborted, "newer owner")
	}
	newer.prints("ls /workspace /inputs | xargs", "/inputs: /workspace:")
}

func TestFencesOutlastTheThreadsMemory(t *testing.T) {
	t.Parallel()
	old := start(t, executor.Config{ReleaseDelay: time.Millisecond, IdleLimit: 50 * time.Millisecond}).agent(nil)
	a := old.attach(2)
	ran, barred := a.request("echo once >>count"), a.request("echo barred >>count")
	a.cancel(barred.GetCall().GetId())
	check(t, a.send(ran).err)
	eventually(t, "the thread is unloaded", func() bool {
		record, _ := os.ReadFile(filepath.Join(a.config.DataDir, "threads", tenant, a.thread, "record.json"))
		return strings.Contains(string(record), ran.GetCall().GetId())
	})
	wantCode(t, old.send(old.request("echo old >>count")).err, codes.Aborted, "")
	wantCode(t, a.send(ran).err, codes.DataLoss, "")
	wantCode(t, a.send(barred).err, codes.Canceled, "")
	a.prints("cat count", "once")
}

func TestRestart(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil).attach(3)
	a.run("echo work >f; echo home >~/f; echo tmp >/tmp/f; sleep 600 &")
	logged := a.request("touch ran")
	a.stop()
	if a.sandboxes() != 0 {
		t.Error("Run returned before its sandbox was gone")
	}

	a.node = start(t, executor.Config{DataDir: a.config.DataDir})
	wantCode(t, a.send(logged).err, codes.DataLoss, "restarted")
	stale := a
	stale.epoch = 2
	wantCode(t, stale.send(stale.request("touch ran")).err, codes.Aborted, "")
	if patch := string(a.finish().GetPatch()); !strings.Contains(patch, "+work") {
		t.Errorf("the turn's patch is %q", patch)
	}
	a.attach(3).prints("cat * ~/f /tmp/f | xargs; ls", "work home tmp\nf")
}

func TestSandboxLostUnderACall(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	for name, end := range map[string]func(){"closed": func() { a.close(false) }, "killed": func() { kill(t, a.initProcess()) }} {
		stream := a.begin(t.Context(), a.request("echo "+name+" >f; echo ready; sleep 600"))
		end()
		wantCode(t, gather(stream, nil).err, codes.DataLoss, "")
		a.prints("cat f", name)
	}
}
