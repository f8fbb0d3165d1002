package executor_test

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/health/grpc_health_v1"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
)

const (
	draining = spindlev1.MemberState_MEMBER_STATE_DRAINING
	stopped  = spindlev1.MemberState_MEMBER_STATE_STOPPED
)

func (r *roster) wantLastWord(n *node, state spindlev1.MemberState) {
	r.t.Helper()
	select {
	case <-n.ended:
	case <-time.After(patience):
		r.t.Fatal("the executor is still running")
	}
	if got := r.latest(); got.GetState() != state {
		r.t.Errorf("its last announcement was %v, want %v", got, state)
	}
}

func TestDrain(t *testing.T) {
	t.Parallel()
	r := newRoster(t)
	first, second := pair(t, executor.Config{Orchestrator: r.address, DrainGrace: 2 * patience})
	moving, finishing, idle, newcomer := first.agent(nil), first.agent(nil), first.agent(nil), first.agent(nil)
	idle.run("touch f; sleep 600 &")
	idle.conclude()
	finishing.wantRoom(true)
	moving.run("mkfifo ~/end")
	running := moving.begin(t.Context(), moving.request("echo ready; read -r <~/end; echo done >f"))

	first.wantHealth(grpc_health_v1.HealthCheckResponse_SERVING)
	first.drain()
	r.awaitState(draining)
	first.wantHealth(grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	newcomer.wantRoom(false)
	answer := moving.beginHandOver()
	moving.run("echo >~/end")
	if got := gather(running, nil); !got.exited() || got.GetExitCode() != 0 {
		t.Errorf("got %v, %v", got.ProcessResult, got.err)
	}
	moving.movedTo(second, answer()).prints("cat f", "done")

	finishing.run("echo last >f")
	last := finishing.park()
	r.wantLastWord(first, stopped)
	finishing.movedTo(second, last).prints("cat f", "last")
}

func TestTheGracePeriodEnds(t *testing.T) {
	t.Parallel()
	r := newRoster(t)
	first, second := pair(t, executor.Config{Orchestrator: r.address, DrainGrace: 100 * time.Millisecond})
	a := first.agent(nil)
	a.run("sleep 600 &")
	running := a.begin(t.Context(), a.request("echo begun >f; echo ready; sleep 600"))
	answer := a.beginHandOver()
	first.drain()
	if got := gather(running, nil); got.GetExitCode() != 137 || !strings.HasPrefix(got.text(), "ready\n") || !strings.Contains(got.text(), "shutting down") {
		t.Errorf("got %v, %v", got.ProcessResult, got.err)
	}
	a.movedTo(second, answer()).prints("cat f", "begun")
	r.wantLastWord(first, stopped)
}

func TestAnExecutorThatIsStillNeededGoesSilent(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	for name, leave := range map[string]func(*node){
		"a bound turn": func(n *node) { n.agent(bound(dir)).run("true") },
		"unsaved files": func(n *node) {
			a := n.agent(nil)
			a.run("touch f")
			a.finish()
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRoster(t)
			n := start(t, executor.Config{Orchestrator: r.address, AllowDirs: []string{dir}, DrainGrace: 2 * patience})
			leave(n)
			r.awaitState(spindlev1.MemberState_MEMBER_STATE_SERVING)
			n.drain()
			r.wantLastWord(n, draining)
		})
	}
}

func TestStoppingAtOnceStillUploads(t *testing.T) {
	t.Parallel()
	first, second := pair(t, executor.Config{})
	a := first.agent(nil)
	a.run("for f in {1..300}; do echo $f >$f; done")
	a.session("sleep 600", false)
	taken := a.take()
	first.stop()
	a.movedTo(second, taken).prints("ls | wc -l", "300")
}
