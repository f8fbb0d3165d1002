package executor_test

import (
	"context"
	"crypto/x509"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/outbound"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
)

func (a agent) wantDeparted() {
	a.t.Helper()
	wantCode(a.t, a.send(a.request("true")).err, codes.OutOfRange, "has left")
	_, err := a.begins()
	wantCode(a.t, err, codes.OutOfRange, "has left")
}

// wantLines checks the lines that a turn's diff removes and adds.
func (a agent) wantLines(want string) {
	a.t.Helper()
	finished, lines := a.finish(), []string{}
	for line := range strings.Lines(string(finished.GetPatch())) {
		if strings.ContainsAny(line[:1], "+-") && !strings.HasPrefix(line, "+++") && !strings.HasPrefix(line, "---") {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	if got := strings.Join(lines, " "); got != want || finished.GetWarning() != "" {
		a.t.Errorf("the diff has %q and the warning %q, want %q", got, finished.GetWarning(), want)
	}
}

func TestHandOver(t *testing.T) {
	t.Parallel()
	first, second := pair(t, executor.Config{})
	a := first.agent(nil)
	const list = `find . -mindepth 1 -printf '%p %M %l %U\n' | sort; cat built/f`
	ran := a.request("echo built >.gitignore; mkdir built; echo x >built/f; chmod 751 built/f; ln -s /etc/passwd out; " + list)
	before := a.send(ran).text()
	final := a.handOver()

	a.wantDeparted()
	if again := a.send(ran); again.text() != before {
		t.Errorf("a call that ran here now gives %q, %v", again.text(), again.err)
	}
	refused := a.request("echo once >>count")
	wantCode(t, a.send(refused).err, codes.OutOfRange, "has left")
	moved := a.movedTo(second, final)
	moved.prints(list, strings.TrimSpace(before))

	// It comes back, and the call that was refused can run.
	back := moved.movedTo(first, moved.handOver())
	refused.Scope = back.scope()
	check(t, back.send(refused).err)
	back.prints("cat count", "once")

	first = first.restart()
	a = a.on(first)
	wantCode(t, a.send(ran).err, codes.DataLoss, "restarted")
	a.wantDeparted()
	wantCheckpoint(t, a.handOver(), final)
	back.on(first).prints("cat count", "once")
	moved.on(second.restart()).wantDeparted()
}

func TestHandOverOfWhatHasNotChanged(t *testing.T) {
	t.Parallel()
	first, second := pair(t, executor.Config{})
	empty := first.agent(nil)
	empty.run("ls")
	wantCheckpoint(t, empty.handOver(), nil)

	a := first.agent(nil)
	a.run("touch f")
	taken := a.conclude()
	a.nextTurn().run("cat f")
	wantCheckpoint(t, a.handOver(), taken)

	unopened := a.movedTo(second, taken)
	wantCheckpoint(t, unopened.handOver(), taken)
	unopened.wantDeparted()
}

func TestHandOverWaitsForProcessesAndResults(t *testing.T) {
	t.Parallel()
	first, second := pair(t, executor.Config{})
	a := first.agent(nil)
	a.run("mkfifo ~/one ~/two")
	session := a.session("read -r <~/one; echo session >>f; echo bye", false)
	dropped, drop := context.WithCancel(t.Context())
	call := a.request("echo ready; read -r <~/two; echo call >>f")
	a.begin(dropped, call)
	drop()

	answer := a.beginHandOver()
	a.run("echo >~/one; until [ -s f ]; do sleep 0.01; done; echo >~/two; sleep 0.1")
	if got := a.write(session, "", patience); got.text() != "bye\n" {
		t.Errorf("the session gave %q, %v", got.text(), got.err)
	}
	a.run("sleep 0.1; echo late >>f")
	check(t, a.send(call).err)
	a.movedTo(second, answer()).prints("cat f", "session\ncall\nlate")
}

func TestAHigherGenerationReplacesTheCopy(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	a.run("echo one >f")
	taken := a.conclude()
	a = a.nextTurn()
	a.run("echo two >f; mkdir d; touch d/g; chmod 500 d")
	session := a.session("while :; do echo more >>f; sleep 0.01; done", false)
	running := a.begin(t.Context(), a.request("echo ready; sleep 600"))

	reverted := a.movedTo(a.node, taken).nextTurn()
	reverted.prints("ls; cat f", "f\none")
	wantCode(t, gather(running, nil).err, codes.DataLoss, "sandbox ended")
	wantCode(t, reverted.write(session, "", 0).err, codes.InvalidArgument, "no session")
	a.wantDeparted()
	_, err := a.HandOver(t.Context(), &executorv1.HandOverRequest{TenantId: tenant, Workspace: a.workspace})
	wantCode(t, err, codes.OutOfRange, "has left")

	remove := func(below int64) {
		_, err := a.DeleteWorkspace(t.Context(), &executorv1.DeleteWorkspaceRequest{TenantId: tenant, WorkspaceId: a.workspace.GetId(), BelowGeneration: below})
		check(t, err)
	}
	reverted.run("touch kept")
	remove(2)
	reverted.run("test -e kept")
	remove(3)
	reverted.on(a.restart()).wantDeparted()
}

func TestATurnsDiffSurvivesMoves(t *testing.T) {
	t.Parallel()
	first, second := pair(t, executor.Config{ReleaseDelay: 5 * time.Millisecond})
	a := first.agent(nil)
	a.run("echo one >f")
	a.conclude()
	// This is in no checkpoint when the turn begins.
	outsider := first.agentIn(a.workspace)
	outsider.turn = ""
	outsider.run("echo old >g")

	a = a.nextTurn()
	a.run("echo two >f")
	b := first.agentIn(a.workspace)
	b.run("echo new >g")
	a.park()
	eventually(t, "a parked turn's sandbox is released", func() bool { return a.sandboxes() == 0 })
	first = first.restart()
	a = a.on(first)
	a.run("echo three >>f")

	a = a.movedTo(second, a.handOver())
	a.run("echo four >>f")
	b.workspace = a.workspace
	b.on(second).wantLines("+three +four -old +new")

	// The second executor is lost, after a checkpoint in mid-turn.
	third := start(t, executor.Config{ObjectStore: first.config.ObjectStore})
	taken := a.stored(a.take())
	a.run("echo lost >>f")
	a = a.movedTo(third, taken)
	const whole = "-one +two +three +four -old +new"
	a.wantLines(whole)
	a.movedTo(second, a.conclude()).wantLines(whole)
}

func TestForksAndPruning(t *testing.T) {
	t.Parallel()
	first, second := pair(t, executor.Config{})
	workspace, err := first.create(uuid.NewString(), upload, tarball(t, file("f", "origin\n")))
	check(t, err)
	a := first.agentIn(workspace)
	a.fork(second, workspace.GetOrigin()).prints("cat f", "origin")
	a.run("head -c 300000 /dev/urandom >large; echo one >f")
	one := a.conclude()
	a = a.nextTurn()
	a.run("echo two >f")
	two := a.conclude()

	fork := a.fork(second, one)
	fork.prints("cat f; echo fork >f", "one")
	forked := fork.conclude()
	if info, err := fork.await(forked); err != nil || info.GetStoredBytes() == 0 || info.GetStoredBytes() > 10_000 {
		t.Errorf("the fork's checkpoint is %v, %v", info, err)
	}
	find := func(want ...*executorv1.Checkpoint) {
		t.Helper()
		found, err := second.FindCheckpoints(t.Context(), &executorv1.FindCheckpointsRequest{
			TenantId: tenant, FamilyId: workspace.GetId(), Checkpoints: []*executorv1.Checkpoint{two, a.newCheckpoint(), one},
		})
		if len(found.GetWhole()) != len(want) {
			t.Fatalf("found %v, %v; want %v", found, err, want)
		}
		for i := range want {
			wantCheckpoint(t, found.GetWhole()[i], want[i])
		}
	}
	find(one, two)
	_, err = first.DeleteWorkspace(t.Context(), &executorv1.DeleteWorkspaceRequest{TenantId: tenant, WorkspaceId: workspace.GetId()})
	check(t, err)
	_, err = second.PruneCheckpoints(t.Context(), &executorv1.PruneCheckpointsRequest{
		TenantId: tenant, FamilyId: workspace.GetId(), DeletedWorkspaceIds: []string{workspace.GetId()}, Keep: []*executorv1.Checkpoint{one},
	})
	check(t, err)
	find(one)
	fork.movedTo(first, forked).prints("cat f; wc -c <large", "fork\n300000")
	_, err = a.fork(first, two).begins()
	wantCode(t, err, codes.FailedPrecondition, "not in the object store")
}

// cutOff makes a folder store fail for the tenant until mend.
func cutOff(t *testing.T, store string) (mend func()) {
	dir := store + "/" + tenant
	check(t, os.MkdirAll(dir, 0o700))
	check(t, os.Rename(dir, dir+".away"))
	check(t, os.Symlink(dir, dir))
	return func() {
		check(t, os.Remove(dir))
		check(t, os.CopyFS(dir, os.DirFS(dir+".away")))
	}
}

func TestTheObjectStoreIsDown(t *testing.T) {
	t.Parallel()
	r := newRoster(t)
	first, second := pair(t, executor.Config{Orchestrator: r.address})
	a := first.agent(nil)
	a.run("echo one >f")
	moved := a.fork(second, a.conclude())
	mend := cutOff(t, first.config.ObjectStore)

	call := moved.request("cat f")
	wantCode(t, moved.send(call).err, codes.Unavailable, "out of reach")
	a.run("echo two >f")
	taken := a.take()
	a.run("echo three >f")
	id, archive := uuid.NewString(), tarball(t, file("f", "x"))
	_, err := first.create(id, upload, archive)
	wantCode(t, err, codes.Unavailable, "out of reach")
	r.await("its uploads", func(m *spindlev1.Member) bool { return m.GetPendingCheckpoints() == 2 })

	mend()
	if got := moved.send(call); got.text() != "one\n" {
		t.Errorf("got %q, %v", got.text(), got.err)
	}
	a.fork(second, a.stored(taken)).prints("cat f", "two")
	_, err = first.create(id, upload, archive)
	check(t, err)
}

func TestCheckPermissionsRestoresNothing(t *testing.T) {
	t.Parallel()
	first, second := pair(t, executor.Config{})
	a := first.agent(nil)
	ask := func(n *node, writable string) error {
		_, err := n.CheckPermissions(t.Context(), &executorv1.CheckPermissionsRequest{
			TenantId: tenant, Workspace: a.workspace, Permissions: a.mode(readOnly, writable).permissions, Allowance: a.allowance,
		})
		return err
	}
	wantCode(t, ask(first, "/workspace/missing"), codes.InvalidArgument, "does not exist")
	check(t, ask(second, "/workspace/missing"))
	wantCode(t, ask(second, "/srv"), codes.PermissionDenied, "allowed folders")
	wantNoWorkspaces(t, second)
}

func TestS3IsReachedByTheOperatorsRoute(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "test")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "test")
	empty := httptest.NewTLSServer(http.NotFoundHandler())
	defer empty.Close()
	route, err := outbound.New(outbound.Config{ExtraCAs: []*x509.Certificate{empty.Certificate()}})
	check(t, err)
	n := start(t, executor.Config{ObjectStore: "s3://checkpoints?endpoint=" + empty.URL, Outbound: route})
	asked := []*executorv1.Checkpoint{{WorkspaceId: "workspace", Id: "checkpoint"}}
	_, err = n.FindCheckpoints(t.Context(), &executorv1.FindCheckpointsRequest{TenantId: tenant, FamilyId: "workspace", Checkpoints: asked})
	check(t, err)
}
