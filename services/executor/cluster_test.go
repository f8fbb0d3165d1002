package executor_test

import (
	"context"
	"sync"
	"testing"

	"github.com/google/uuid"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/rpc"
	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
)

// pair starts two executors that share an object store.
func pair(t *testing.T, config executor.Config) (first, second *node) {
	config.ObjectStore = privateDir(t)
	return start(t, config), start(t, executor.Config{ObjectStore: config.ObjectStore, AllowPrivate: config.AllowPrivate})
}

func (n *node) restart() *node {
	n.stop()
	return start(n.t, n.config)
}

// A roster takes an executor's announcements, as an orchestrator would.
type roster struct {
	clusterv1.UnimplementedClusterServiceServer
	t       *testing.T
	address string

	mu    sync.Mutex
	heard []*spindlev1.Member
}

func newRoster(t *testing.T) *roster {
	listener, err := rpc.Listen(t.Context(), "127.0.0.1:0")
	check(t, err)
	r, server := &roster{t: t, address: listener.Addr().String()}, mesh.NewServer()
	clusterv1.RegisterClusterServiceServer(server, r)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() {
		server.Stop()
		serving.Wait()
	})
	return r
}

func (r *roster) Announce(_ context.Context, request *clusterv1.AnnounceRequest) (*clusterv1.AnnounceResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.heard = append(r.heard, request.GetMember())
	return &clusterv1.AnnounceResponse{}, nil
}

func (r *roster) latest() *spindlev1.Member {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.heard) == 0 {
		return nil
	}
	return r.heard[len(r.heard)-1]
}

func (r *roster) await(what string, holds func(*spindlev1.Member) bool) (m *spindlev1.Member) {
	r.t.Helper()
	eventually(r.t, "it announces "+what, func() bool {
		m = r.latest()
		return m != nil && holds(m)
	})
	return m
}

func (r *roster) awaitState(state spindlev1.MemberState) {
	r.t.Helper()
	r.await(state.String(), func(m *spindlev1.Member) bool { return m.GetState() == state })
}

// begins is the Attach with which a turn starts.
func (a agent) begins() (*executorv1.AttachResponse, error) {
	return a.Attach(a.t.Context(), &executorv1.AttachRequest{Owner: a.owner(), Workspace: a.workspace, TurnId: a.turn, Allowance: a.allowance})
}

func (a agent) wantRoom(want bool) {
	a.t.Helper()
	attached, err := a.begins()
	if check(a.t, err); attached.GetNoRoom() == want {
		a.t.Errorf("no_room is %v", attached.GetNoRoom())
	}
}

func (a agent) nextTurn() agent {
	a.turn = uuid.NewString()
	return a
}

// on returns the thread on an executor, as it stands.
func (a agent) on(n *node) agent {
	a.t.Helper()
	a.node = n
	return a.attach(a.epoch)
}

// movedTo returns the thread in its workspace's next generation.
func (a agent) movedTo(n *node, base *executorv1.Checkpoint) agent {
	a.t.Helper()
	a.workspace = proto.CloneOf(a.workspace)
	a.workspace.Generation, a.workspace.Base = a.workspace.GetGeneration()+1, base
	return a.on(n)
}

func (a agent) newCheckpoint() *executorv1.Checkpoint {
	return &executorv1.Checkpoint{WorkspaceId: a.workspace.GetId(), Id: uuid.NewString()}
}

// take begins a checkpoint.
func (a agent) take() *executorv1.Checkpoint {
	a.t.Helper()
	taken := a.newCheckpoint()
	_, err := a.TakeCheckpoint(a.t.Context(), &executorv1.TakeCheckpointRequest{Scope: a.scope(), CheckpointId: taken.GetId()})
	check(a.t, err)
	return taken
}

func (a agent) await(taken *executorv1.Checkpoint) (*executorv1.AwaitCheckpointResponse, error) {
	return a.AwaitCheckpoint(a.t.Context(), &executorv1.AwaitCheckpointRequest{TenantId: tenant, FamilyId: a.workspace.GetFamilyId(), Checkpoint: taken})
}

func (a agent) stored(taken *executorv1.Checkpoint) *executorv1.Checkpoint {
	a.t.Helper()
	_, err := a.await(taken)
	check(a.t, err)
	return taken
}

// conclude finishes the turn, and returns its checkpoint once that is stored.
func (a agent) conclude() *executorv1.Checkpoint {
	a.t.Helper()
	taken := a.newCheckpoint()
	_, err := a.FinishTurn(a.t.Context(), &executorv1.FinishTurnRequest{Scope: a.scope(), CheckpointId: taken.GetId()})
	check(a.t, err)
	return a.stored(taken)
}

func (a agent) park() *executorv1.Checkpoint {
	a.t.Helper()
	taken := a.newCheckpoint()
	_, err := a.Park(a.t.Context(), &executorv1.ParkRequest{Scope: a.scope(), CheckpointId: taken.GetId()})
	check(a.t, err)
	return taken
}

// beginHandOver returns a function that waits for the answer.
func (a agent) beginHandOver() func() *executorv1.Checkpoint {
	var response *executorv1.HandOverResponse
	done := make(chan error, 1)
	go func() {
		var err error
		response, err = a.HandOver(a.t.Context(), &executorv1.HandOverRequest{TenantId: tenant, Workspace: a.workspace})
		done <- err
	}()
	return func() *executorv1.Checkpoint {
		a.t.Helper()
		check(a.t, <-done)
		return response.GetCheckpoint()
	}
}

func (a agent) handOver() *executorv1.Checkpoint {
	a.t.Helper()
	return a.beginHandOver()()
}

// fork starts a thread in a new workspace of the family.
func (a agent) fork(n *node, base *executorv1.Checkpoint) agent {
	a.t.Helper()
	workspace := proto.CloneOf(a.workspace)
	workspace.Id, workspace.Generation, workspace.Base = uuid.NewString(), 1, base
	return n.agentIn(workspace)
}

func wantCheckpoint(t *testing.T, got, want *executorv1.Checkpoint) {
	t.Helper()
	if !proto.Equal(got, want) {
		t.Errorf("got the checkpoint %v, want %v", got, want)
	}
}

func (n *node) wantHealth(want grpc_health_v1.HealthCheckResponse_ServingStatus) {
	n.t.Helper()
	if got, err := n.health.Check(n.t.Context(), nil); got.GetStatus() != want {
		n.t.Errorf("its health is %v, %v; want %v", got, err, want)
	}
}
