package executor_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"pgregory.net/rapid"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor"
)

func TestACaptureComesBeforeLaterCalls(t *testing.T) {
	t.Parallel()
	first, second := pair(t, executor.Config{})
	a := first.agent(nil)
	var taken []*executorv1.Checkpoint
	for i := range 4 {
		a.run(fmt.Sprintf("for f in {1..200}; do echo %d >$f; done", i))
		taken = append(taken, a.take())
	}
	// Taking one again does nothing, and does not pass for a capture of the later files.
	a.run("echo later >1")
	_, err := a.TakeCheckpoint(t.Context(), &executorv1.TakeCheckpointRequest{Scope: a.scope(), CheckpointId: taken[3].GetId()})
	check(t, err)
	for i, checkpoint := range taken {
		a.fork(second, a.stored(checkpoint)).prints("sort -u *", fmt.Sprint(i))
	}
	a.movedTo(second, a.handOver()).prints("cat 1", "later")
}

func TestEveryThreadsProcessesPauseForACapture(t *testing.T) {
	t.Parallel()
	first, second := pair(t, executor.Config{})
	a := first.agent(nil)
	a.run("mkdir a z; for f in {1..300}; do echo $f >m$f; done; touch a/token; sleep 600 & kill -STOP $!; echo $! >~/stopped")
	// At any one moment the token is in exactly one place.
	mover := first.agentIn(a.workspace)
	mover.session(`exec perl -e 'rename "a/token", "z/token" and rename "z/token", "a/token" and ($n++ % 64 or select undef, undef, undef, 0.0001) while 1'`, false)
	shell := a.session("bash --norc -i", true)
	a.write(shell, "mkfifo ~/end; cat ~/end; echo code $? jobs $(jobs | wc -l); exit\n", 0)
	a.run("until [ -p ~/end ]; do sleep 0.01; done")

	for range 5 {
		fork := a.fork(second, a.stored(a.take()))
		fork.prints("find -name token | wc -l", "1")
	}
	a.prints("cut -d' ' -f3 /proc/$(cat ~/stopped)/stat; echo >~/end", "T")
	if got := a.write(shell, "", patience); !strings.Contains(got.text(), "code 0 jobs 0") {
		t.Errorf("the shell saw its job stop: %q, %v", got.text(), got.err)
	}
	a.run("until [ -e z/token ]; do :; done; until [ -e a/token ]; do :; done")
}

func TestAPromisedCheckpointOutlastsAKill(t *testing.T) {
	n, _ := startChild(t)
	if n == nil {
		return
	}
	a := n.agent(nil)
	// Its capture takes long enough that the kill comes in the middle, with the process paused.
	a.run("head -c 16000000 /dev/urandom >large; echo promised >z; sh -c 'sleep 600; : " + a.thread + "' &")
	promised := a.take()
	a = a.on(n.restart())
	a.run("echo later >z")
	a.fork(a.node, a.stored(promised)).prints("cat z", "promised")
	a.close(false)
	eventually(t, "the killed executor's processes are gone", func() bool { return len(hostProcesses(a.thread)) == 0 })
}

func TestACheckpointThatWasNeverAskedForNeverComes(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	late := a.newCheckpoint()
	for range 2 {
		_, err := a.await(late)
		wantCode(t, err, codes.DataLoss, "not in the object store")
		_, err = a.TakeCheckpoint(t.Context(), &executorv1.TakeCheckpointRequest{Scope: a.scope(), CheckpointId: late.GetId()})
		check(t, err)
	}
}

func TestBoundWorkspacesHaveNoCheckpoints(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	a := start(t, executor.Config{AllowDirs: []string{dir}, ObjectStore: dir + "/objects"}).agent(bound(dir))
	_, err := a.TakeCheckpoint(t.Context(), &executorv1.TakeCheckpointRequest{Scope: a.scope(), CheckpointId: "one"})
	wantCode(t, err, codes.InvalidArgument, "bound")
	_, err = a.HandOver(t.Context(), &executorv1.HandOverRequest{TenantId: tenant, Workspace: a.workspace})
	wantCode(t, err, codes.InvalidArgument, "bound")
	a.node.agent(nil).conclude()
	a.prints("ls objects", "")
}

// Whatever turns, parks, moves and losses come, the files and the turn's diff are those of the steps that count.
func TestAnyHistoryKeepsFilesAndDiffs(t *testing.T) {
	t.Parallel()
	first, second := pair(t, executor.Config{})
	steps := rapid.SliceOfN(rapid.SampledFrom([]string{"write", "write", "turn", "park", "take", "move", "lose"}), 8, 12)
	for seed := range 4 {
		type state struct{ file, diff []string }
		a, nodes := first.agent(nil), []*node{first, second}
		var now, saved state
		var last *executorv1.Checkpoint
		for i, step := range steps.Example(seed) {
			to := nodes[(i+seed)%2]
			switch step {
			case "write":
				a.run(fmt.Sprintf("echo %d >>f", i))
				now = state{append(now.file, fmt.Sprint(i)), append(now.diff, fmt.Sprint("+", i))}
				continue
			case "turn":
				a.wantLines(strings.Join(now.diff, " "))
				last, a, now.diff = a.conclude(), a.nextTurn(), nil
			case "park":
				last = a.stored(a.park())
			case "take":
				last = a.stored(a.take())
			case "move":
				last = a.handOver()
				a = a.movedTo(to, last)
			case "lose":
				a, now = a.movedTo(to, last), saved
			}
			saved = now
		}
		a.prints("cat f 2>/dev/null; true", strings.Join(now.file, "\n"))
		a.wantLines(strings.Join(now.diff, " "))
	}
}
