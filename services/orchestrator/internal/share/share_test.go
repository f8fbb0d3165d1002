package share

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
)

// A mesh is some nodes that speak gRPC in memory, on synctest's clock. The first that is live is the arbiter.
type mesh struct {
	nodes []*Client
	kill  []func()

	mu   sync.Mutex
	live []string
}

type service struct {
	clusterv1.UnimplementedShareServiceServer
	client *Client
}

func (s service) Share(stream clusterv1.ShareService_ShareServer) error {
	return s.client.Serve(stream.Context(), stream)
}

func newMesh(t *testing.T, size int) *mesh {
	m, conns, listeners := &mesh{}, map[string]*grpc.ClientConn{}, []*bufconn.Listener{}
	for i := range size {
		listener := bufconn.Listen(1 << 16)
		conn, err := grpc.NewClient("passthrough:///node", grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		m.live, conns[fmt.Sprint(i)], listeners = append(m.live, fmt.Sprint(i)), conn, append(listeners, listener)
	}
	for i, listener := range listeners {
		client := New(Config{
			LiveNodes: func(context.Context) ([]Node, error) { return m.list(fmt.Sprint(i)), nil },
			Dial:      func(address string) (*grpc.ClientConn, error) { return conns[address], nil },
		})
		server := grpc.NewServer()
		clusterv1.RegisterShareServiceServer(server, service{client: client})
		ctx, cancel := context.WithCancel(context.Background())
		var running sync.WaitGroup
		running.Go(func() { _ = server.Serve(listener) })
		running.Go(func() { client.Run(ctx) })
		m.nodes, m.kill = append(m.nodes, client), append(m.kill, func() { cancel(); server.Stop(); running.Wait() })
		t.Cleanup(m.kill[i])
	}
	settle()
	return m
}

func (m *mesh) list(self string) (nodes []Node) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, id := range m.live {
		nodes = append(nodes, Node{ID: id, Address: id, Self: id == self})
	}
	return nodes
}

func (m *mesh) lapse(node int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.live = slices.DeleteFunc(m.live, func(id string) bool { return id == fmt.Sprint(node) })
}

func settle() { time.Sleep(2*listEvery + rollCall) }

// A request is an Acquire that runs beside the test.
type request struct{ releases chan func() }

func ask(t *testing.T, on *Client, need Need) request {
	r := request{make(chan func(), 1)}
	go func() {
		if release, err := on.Acquire(t.Context(), need, func() {}); err == nil {
			r.releases <- release
		}
	}()
	synctest.Wait()
	return r
}

func wantGranted(t *testing.T, when string, want bool, r request) {
	t.Helper()
	if settle(); len(r.releases) == 1 != want {
		t.Fatalf("%s: granted is not %v", when, want)
	}
}

var one = Need{Party: Party{Tenant: uuid.New()}, Pool: "p", Capacity: 1}

func TestADeadNodesUnitsComeBackWhenItsLeaseEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMesh(t, 3)
		wantGranted(t, "an empty pool", true, ask(t, m.nodes[1], one))
		waiting := ask(t, m.nodes[2], one)
		m.kill[1]()
		wantGranted(t, "the holder may only be cut off", false, waiting)
		m.lapse(1)
		wantGranted(t, "the holder is dead", true, waiting)
	})
}

func TestANewArbiterLearnsWhatIsHeldAndWhoWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMesh(t, 3)
		holder := ask(t, m.nodes[2], one)
		first := ask(t, m.nodes[2], one)
		time.Sleep(time.Millisecond)
		second := ask(t, m.nodes[1], one)
		m.kill[0]()
		m.lapse(0)
		wantGranted(t, "the pool is still full", false, second)
		(<-holder.releases)()
		wantGranted(t, "the first in line", true, first)
		wantGranted(t, "the second in line", false, second)
		(<-first.releases)()
		wantGranted(t, "the last", true, second)
	})
}

func TestTryingResizingAndLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMesh(t, 2)
		release, err := m.nodes[0].Try(t.Context(), one)
		if _, full := m.nodes[1].Try(t.Context(), one); err != nil || !errors.Is(full, ErrFull) {
			t.Fatalf("got %v and %v", err, full)
		}
		raised := one
		raised.Resize = func() int32 { return 2 }
		wantGranted(t, "a pool that has grown", true, ask(t, m.nodes[1], raised))
		release()

		head := ask(t, m.nodes[0], Need{Pool: "line", Capacity: 1, Gauge: "p"})
		if !m.nodes[1].Contended("line") {
			t.Error("the other node does not know of the line")
		}
		(<-head.releases)()
		if synctest.Wait(); m.nodes[1].Contended("line") {
			t.Error("the line has outlived its last ticket")
		}
	})
}

func TestARateHoldsOverAllNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, allowed := newMesh(t, 3), 0
		for i := range 1200 { // Two minutes of ten a second.
			retryAfter, ok := m.nodes[i%3].Allow("one", 60)
			if ok {
				allowed++
			} else if retryAfter <= 0 || retryAfter > time.Second {
				t.Fatalf("told to wait %v", retryAfter)
			}
			time.Sleep(100 * time.Millisecond)
		}
		if _, ok := m.nodes[0].Allow("another", 60); allowed < 179 || allowed > 180 || !ok {
			t.Errorf("%d were allowed, and another tenant's: %v", allowed, ok)
		}
	})
}
