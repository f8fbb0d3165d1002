// Package siblings connects an orchestrator to the others. Nothing that is safe depends
// on it: it only brings sooner what polling Postgres would bring.
package siblings

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc"

	"github.com/spindle/spindle/internal/rpc"
	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	pollInterval = 500 * time.Millisecond
	pollTimeout  = 2 * time.Second
	rewatchPause = 100 * time.Millisecond
)

// A Set is safe for concurrent use.
type Set struct {
	store *store.Store
	mesh  rpc.Mesh
	left  chan struct{}

	mu    sync.Mutex
	conns map[string]*grpc.ClientConn
}

// New returns a set that connects to a sibling when it must. Close it when done.
func New(nodes *store.Store, mesh rpc.Mesh) *Set {
	return &Set{store: nodes, mesh: mesh, left: make(chan struct{}, 1), conns: map[string]*grpc.ClientConn{}}
}

// Left signals that a sibling has suspended its turns and gone.
func (s *Set) Left() <-chan struct{} { return s.left }

// Conn returns the connection to a sibling's cluster port.
func (s *Set) Conn(address string) (*grpc.ClientConn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if conn := s.conns[address]; conn != nil {
		return conn, nil
	}
	conn, err := s.mesh.Dial(address)
	if err == nil {
		s.conns[address] = conn
	}
	return conn, err
}

// Run tells loaded of each thread that a sibling loads, until ctx ends.
func (s *Set) Run(ctx context.Context, loaded func(address string, key thread.Key)) {
	var watchers sync.WaitGroup
	watched := map[string]context.CancelFunc{}
	keepOnly := func(addresses []string) {
		for address, stop := range watched {
			if !slices.Contains(addresses, address) {
				stop()
				delete(watched, address)
			}
		}
		s.closeAllBut(addresses)
	}
	chore.Every(ctx, pollInterval, func() {
		poll, cancel := context.WithTimeout(ctx, pollTimeout)
		defer cancel()
		addresses, err := s.store.OtherNodes(poll)
		if err != nil || s.store.LapsedLately() && len(addresses) < len(watched) { // After an outage, all look dead for a moment.
			return
		}
		keepOnly(addresses)
		for _, address := range addresses {
			if watched[address] == nil {
				watching, stop := context.WithCancel(ctx)
				watched[address] = stop
				watchers.Go(func() { chore.Every(watching, rewatchPause, func() { s.watch(watching, address, loaded) }) })
			}
		}
	})
	watchers.Wait()
}

// Close ends every connection. Nothing may be using the set.
func (s *Set) Close() { s.closeAllBut(nil) }

func (s *Set) closeAllBut(addresses []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for address, conn := range s.conns {
		if !slices.Contains(addresses, address) {
			conn.Close()
			delete(s.conns, address)
		}
	}
}

func (s *Set) watch(ctx context.Context, address string, loaded func(string, thread.Key)) {
	conn, err := s.Conn(address)
	if err != nil {
		return
	}
	stream, err := clusterv1.NewClusterServiceClient(conn).WatchLoads(ctx, &clusterv1.WatchLoadsRequest{}, grpc.WaitForReady(true))
	for err == nil {
		var notice *clusterv1.WatchLoadsResponse
		if notice, err = stream.Recv(); err == nil {
			loaded(address, KeyOf(notice.GetThread()))
		}
	}
	if errors.Is(err, io.EOF) {
		chore.Signal(s.left)
	}
}

// Owners is part of feed.Siblings.
func (s *Set) Owners(ctx context.Context, keys ...thread.Key) (map[thread.Key]string, error) {
	return s.store.Owners(ctx, keys...)
}

// Tail is part of feed.Siblings.
func (s *Set) Tail(ctx context.Context, address string, key thread.Key, take func(*clusterv1.TailResponse)) {
	conn, err := s.Conn(address)
	if err != nil {
		return
	}
	stream, err := clusterv1.NewClusterServiceClient(conn).Tail(ctx, &clusterv1.TailRequest{Thread: Name(key)})
	for err == nil {
		var next *clusterv1.TailResponse
		if next, err = stream.Recv(); err == nil {
			take(next)
		}
	}
}

// Name returns a key as it travels between nodes.
func Name(key thread.Key) *clusterv1.ThreadKey {
	return &clusterv1.ThreadKey{TenantId: key.Tenant.String(), ThreadId: key.ID.String(), Internal: key.Internal}
}

// KeyOf undoes Name. A malformed name gives a key that no thread has.
func KeyOf(name *clusterv1.ThreadKey) thread.Key {
	tenant, _ := uuid.Parse(name.GetTenantId())
	id, _ := uuid.Parse(name.GetThreadId())
	return thread.Key{Tenant: tenant, ID: id, Internal: name.GetInternal()}
}
