package executor_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"go.uber.org/goleak"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/internal/rpc"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
	"github.com/spindle/spindle/services/executor/internal/datadir"
)

const (
	tenant = "acme"
	// patience is how long a test waits for something that should come at once.
	patience = time.Minute

	readOnly   = spindlev1.SandboxMode_SANDBOX_MODE_READ_ONLY
	fullAccess = spindlev1.SandboxMode_SANDBOX_MODE_DANGER_FULL_ACCESS
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	mesh = rpc.Mesh{Token: "test"}
	// hostFolders is the allowance of a tenant that may use the allowed folders.
	hostFolders = &spindlev1.Allowance{HostFolders: true}
)

// A node is a running executor.
type node struct {
	executorv1.ExecutorServiceClient
	t      testing.TB
	health grpc_health_v1.HealthClient
	config executor.Config
	stop   func()
	// drain ends Run's context, and ended is closed once Run has returned.
	drain func()
	ended chan struct{}
}

// start runs an executor, with a data folder of its own unless the config has one.
func start(t testing.TB, config executor.Config) *node {
	t.Helper()
	if config.DataDir == "" {
		config.DataDir = privateDir(t)
	}
	listener, err := rpc.Listen(t.Context(), "127.0.0.1:0")
	check(t, err)
	config.Listener, config.Advertise, config.Mesh = listener, listener.Addr().String(), mesh
	config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := executor.Run(ctx, config); err != nil {
			t.Errorf("Run: %v", err)
		}
	}()
	conn, err := mesh.Dial(listener.Addr().String())
	check(t, err)
	n := &node{ExecutorServiceClient: executorv1.NewExecutorServiceClient(conn), health: grpc_health_v1.NewHealthClient(conn), t: t, config: config, drain: cancel, ended: ended}
	n.stop = sync.OnceFunc(func() {
		conn.Close()
		cancel()
		<-ended
	})
	t.Cleanup(n.stop)
	return n
}

// privateDir returns a folder that only the test's user can enter, and that may come to hold read-only ones.
func privateDir(t testing.TB) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, errors.Join(err, os.Chmod(dir, 0o700)))
	t.Cleanup(func() { check(t, datadir.RemoveAll(dir)) })
	return dir
}

// create sends an archive in small pieces.
func (n *node) create(id string, spec *spindlev1.EnvironmentSpec, archive []byte) (*executorv1.Workspace, error) {
	return n.createFrom(&executorv1.CreateWorkspaceRequest{TenantId: tenant, WorkspaceId: id, Spec: spec, Allowance: hostFolders}, archive)
}

func (n *node) createFrom(first *executorv1.CreateWorkspaceRequest, archive []byte) (*executorv1.Workspace, error) {
	id, spec := first.GetWorkspaceId(), first.GetSpec()
	stream, err := n.CreateWorkspace(n.t.Context())
	check(n.t, err)
	err = stream.Send(first)
	for ; err == nil && len(archive) > 0; archive = archive[min(len(archive), 700):] {
		err = stream.Send(&executorv1.CreateWorkspaceRequest{Archive: archive[:min(len(archive), 700)]})
	}
	made, err := stream.CloseAndRecv()
	if spec.GetGit() != nil {
		spec = proto.CloneOf(spec)
		spec.GetGit().Url = regexp.MustCompile(`//[^/]*@`).ReplaceAllString(spec.GetGit().GetUrl(), "//")
	}
	environment := &spindlev1.Environment{Id: id, Spec: spec, Root: made.GetRoot(), Cwd: made.GetCwd(), BaseCommit: made.GetBaseCommit(), System: made.GetSystem()}
	return &executorv1.Workspace{
		Id: id, Generation: 1, Environment: environment, FamilyId: id, Base: made.GetOrigin(), Origin: made.GetOrigin(), SealedRemote: made.GetSealedRemote(),
	}, err
}

func (n *node) workspace(spec *spindlev1.EnvironmentSpec) *executorv1.Workspace {
	n.t.Helper()
	workspace, err := n.create(uuid.NewString(), spec, nil)
	check(n.t, err)
	return workspace
}

func bound(cwd string) *spindlev1.EnvironmentSpec {
	return &spindlev1.EnvironmentSpec{Source: &spindlev1.EnvironmentSpec_Bound{Bound: &spindlev1.BoundSource{Cwd: cwd}}}
}

// An agent is an owner's side of a thread. It is a value: a copy may differ in permissions, turn or epoch.
type agent struct {
	*node
	thread      string
	epoch       int64
	incarnation string
	workspace   *executorv1.Workspace
	permissions *spindlev1.Permissions
	allowance   *spindlev1.Allowance
	turn        string
	confirmed   []string
}

// agent starts a thread in a new workspace. A nil spec makes an empty one.
func (n *node) agent(spec *spindlev1.EnvironmentSpec) agent {
	n.t.Helper()
	return n.agentIn(n.workspace(spec))
}

func (n *node) agentIn(workspace *executorv1.Workspace) agent {
	n.t.Helper()
	return agent{node: n, thread: uuid.NewString(), workspace: workspace, allowance: hostFolders, turn: uuid.NewString()}.attach(1)
}

func (a agent) attach(epoch int64) agent {
	a.t.Helper()
	a.epoch = epoch
	attached, err := a.Attach(a.t.Context(), &executorv1.AttachRequest{Owner: a.owner()})
	check(a.t, err)
	a.incarnation = attached.GetIncarnation()
	return a
}

func (a agent) mode(mode spindlev1.SandboxMode, writable ...string) agent {
	a.permissions = &spindlev1.Permissions{SandboxMode: mode, WritablePaths: writable}
	return a
}

func (a agent) grant(writable ...string) agent { return a.mode(0, writable...) }

func (a agent) owner() *executorv1.Owner {
	return &executorv1.Owner{TenantId: tenant, ThreadId: a.thread, Epoch: a.epoch}
}

func (a agent) scope() *executorv1.Scope {
	return &executorv1.Scope{Owner: a.owner(), Workspace: a.workspace, Permissions: a.permissions, TurnId: a.turn, ConfirmedCallIds: a.confirmed, Allowance: a.allowance}
}

func (a agent) newCall() *executorv1.Call {
	return &executorv1.Call{Id: uuid.NewString(), Incarnation: a.incarnation}
}

func (a agent) request(command string) *executorv1.ExecRequest {
	return &executorv1.ExecRequest{Scope: a.scope(), Call: a.newCall(), Command: command, Yield: durationpb.New(patience)}
}

// An outcome is all that a stream of process events gave.
type outcome struct {
	*executorv1.ProcessResult
	preview string
	err     error
}

func (o outcome) text() string { return string(o.GetHead()) + string(o.GetTail()) }

func (o outcome) exited() bool { return o.ProcessResult != nil && o.ExitCode != nil }

type events interface {
	Recv() (*executorv1.ProcessEvent, error)
}

func gather(stream events, err error) (o outcome) {
	for err == nil {
		var event *executorv1.ProcessEvent
		if event, err = stream.Recv(); err == nil {
			o.preview += string(event.GetOutput())
			o.ProcessResult = event.GetResult()
		}
	}
	if !errors.Is(err, io.EOF) {
		o.err = err
	}
	return o
}

func (a agent) send(request *executorv1.ExecRequest) outcome {
	return gather(a.Exec(a.t.Context(), request))
}

// begin returns once a command has printed "ready".
func (a agent) begin(ctx context.Context, request *executorv1.ExecRequest) events {
	a.t.Helper()
	stream, err := a.Exec(ctx, request)
	check(a.t, err)
	awaitPreview(a.t, stream, "ready")
	return stream
}

func awaitPreview(t testing.TB, stream events, want string) {
	t.Helper()
	for seen := ""; !strings.Contains(seen, want); {
		event, err := stream.Recv()
		if err != nil || event.GetResult() != nil {
			t.Fatalf("saw %q, then %v and %v, before %q", seen, event, err, want)
		}
		seen += string(event.GetOutput())
	}
}

// run returns the trimmed output of a command that must succeed.
func (a agent) run(command string) string {
	a.t.Helper()
	got := a.send(a.request(command))
	if !got.exited() || got.GetExitCode() != 0 {
		a.t.Fatalf("%s\nexit code %d, error %v, output:\n%s", command, got.GetExitCode(), got.err, got.text())
	}
	return strings.TrimSpace(got.text())
}

func (a agent) prints(command, want string) {
	a.t.Helper()
	if got := a.run(command); got != want {
		a.t.Errorf("%s\nprinted %q, want %q", command, got, want)
	}
}

// fails checks that a command runs, fails, and says why.
func (a agent) fails(command, why string) {
	a.t.Helper()
	if got := a.send(a.request(command)); got.GetExitCode() == 0 || !strings.Contains(got.text(), why) {
		a.t.Errorf("%s\nexit code %d, error %v, output %q; want a failure with %q", command, got.GetExitCode(), got.err, got.text(), why)
	}
}

// session starts a command that must outlive its call.
func (a agent) session(command string, tty bool) int32 {
	a.t.Helper()
	request := a.request(command)
	request.Yield, request.Tty = nil, tty
	got := a.send(request)
	if id := got.GetSessionId(); id < 1000 || id > 99999 || got.exited() {
		a.t.Fatalf("%s\ngave %v, %v; want a session", command, got.ProcessResult, got.err)
	}
	return got.GetSessionId()
}

func (a agent) stdin(session int32, chars string, yield time.Duration) *executorv1.WriteStdinRequest {
	return &executorv1.WriteStdinRequest{Scope: a.scope(), Call: a.newCall(), SessionId: session, Chars: chars, Yield: durationpb.New(yield)}
}

func (a agent) write(session int32, chars string, yield time.Duration) outcome {
	return gather(a.WriteStdin(a.t.Context(), a.stdin(session, chars, yield)))
}

func (a agent) cancel(ids ...string) {
	a.t.Helper()
	_, err := a.Cancel(a.t.Context(), &executorv1.CancelRequest{Owner: a.owner(), CallIds: ids})
	check(a.t, err)
}

func (a agent) patch(body string) (*executorv1.ApplyPatchResponse, error) {
	return a.ApplyPatch(a.t.Context(), &executorv1.ApplyPatchRequest{Scope: a.scope(), Call: a.newCall(), Patch: "*** Begin Patch\n" + body + "*** End Patch"})
}

func (a agent) finish() *executorv1.FinishTurnResponse {
	a.t.Helper()
	finished, err := a.FinishTurn(a.t.Context(), &executorv1.FinishTurnRequest{Scope: a.scope()})
	check(a.t, err)
	return finished
}

func (a agent) processes() []*spindlev1.Process {
	a.t.Helper()
	listed, err := a.ListProcesses(a.t.Context(), &executorv1.ListProcessesRequest{TenantId: tenant, ThreadId: a.thread})
	check(a.t, err)
	return listed.GetProcesses()
}

func (a agent) close(deleteFiles bool) {
	a.t.Helper()
	_, err := a.CloseThread(a.t.Context(), &executorv1.CloseThreadRequest{TenantId: tenant, ThreadId: a.thread, DeleteFiles: deleteFiles})
	check(a.t, err)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCode(t testing.TB, err error, code codes.Code, mention string) {
	t.Helper()
	if status.Code(err) != code || !strings.Contains(status.Convert(err).Message(), mention) {
		t.Errorf("got %v, want %v with %q", err, code, mention)
	}
}

func writeFile(t testing.TB, path, content string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(content), 0o644))
}

// eventually is for states of the host, which send no signal.
func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

// hostProcesses returns the /proc folders of the processes whose command line has a word.
func hostProcesses(word string) (dirs []string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if line, _ := os.ReadFile(path); strings.Contains(string(line), word) {
			dirs = append(dirs, filepath.Dir(path))
		}
	}
	return dirs
}

// sandboxes counts a thread's, by the folder that bubblewrap's command line names.
func (a agent) sandboxes() int { return len(hostProcesses(a.thread + "/workspaces")) }
