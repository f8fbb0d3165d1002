// Package placement decides which executor has a workspace, moves it when that
// one is full, draining or lost, and makes requests wait until one can take them.
//
// A workspace's row is the only authority. Each move raises its generation, by
// compare-and-swap, so any node may make one, and none needs a lock.
package placement

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/spindle/spindle/internal/member"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/roster"
	"github.com/spindle/spindle/services/orchestrator/internal/share"
)

// A Table says where each workspace is. Its methods go on through an outage until ctx ends.
type Table interface {
	Workspace(ctx context.Context, tenant, id uuid.UUID) (*storedv1.Workspace, error)
	// MoveWorkspace makes a move unless another was first. Either way the caller reads the workspace again.
	MoveWorkspace(ctx context.Context, tenant uuid.UUID, move custody.Move) error
	// RecoverableCheckpoints returns those that a workspace could go on from if it lost its executor now.
	RecoverableCheckpoints(ctx context.Context, tenant uuid.UUID, workspace *storedv1.Workspace) ([]custody.Checkpoint, error)
}

// A Pool is the cluster's executors, as one node places work on them. It is safe for concurrent use.
type Pool struct {
	store  Table
	roster *roster.Roster
	shares *share.Client
	// waiting counts the workspaces for which a turn has said that it waits.
	waiting atomic.Int64

	mu sync.Mutex
	// unannounced is the load that this node has added since about the last announcements.
	unannounced      map[uuid.UUID]int32
	unannouncedSince time.Time
	// refused has, for each executor, the announcement after which it last refused a slot.
	refused map[uuid.UUID]int64
}

// NewPool returns the pool of a roster's executors.
func NewPool(workspaces Table, members *roster.Roster, shares *share.Client) *Pool {
	return &Pool{store: workspaces, roster: members, shares: shares, unannounced: map[uuid.UUID]int32{}, refused: map[uuid.UUID]int64{}}
}

// Waiting returns how many of this node's turns wait for an executor.
func (p *Pool) Waiting() int64 { return p.waiting.Load() }

// An Executor is a member of the pool.
type Executor struct {
	roster.Member
	RPC executorv1.ExecutorServiceClient
	// load includes what it has not announced yet.
	load int32
	// refused is whether it has refused a slot since it last announced itself, which it does as soon as one is free.
	refused bool
}

func executorOf(m roster.Member) Executor {
	return Executor{Member: m, RPC: executorv1.NewExecutorServiceClient(m.Conn)}
}

func (e Executor) gone() bool {
	return e.Member.Member == nil || e.GetState() == spindlev1.MemberState_MEMBER_STATE_LOST || e.GetState() == spindlev1.MemberState_MEMBER_STATE_STOPPED
}

func (e Executor) serving() bool { return e.GetState() == spindlev1.MemberState_MEMBER_STATE_SERVING }

func (e Executor) hasRoom() bool { return e.serving() && !e.refused && e.GetLoad() < e.GetCapacity() }

// busyness orders executors for new work. One that is draining comes after all that are merely full.
func (e Executor) busyness() float64 {
	share := float64(e.load+1) / (float64(e.GetCapacity()) + 0.001)
	switch {
	case !e.serving():
		return math.Inf(1)
	case !e.hasRoom():
		return 1<<30 + share
	}
	return share
}

// Present returns the executors that answer, and that have these labels: the least loaded first.
func (p *Pool) Present(labels map[string]string) (present []Executor) {
	members := p.roster.Members(spindlev1.MemberRole_MEMBER_ROLE_EXECUTOR)
	rand.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] }) //nolint:gosec // It only has nodes break ties differently.
	for _, m := range members {
		if e := p.weigh(m); m.Reachable && !e.gone() && hasLabels(m.GetLabels(), labels) {
			present = append(present, e)
		}
	}
	slices.SortStableFunc(present, func(a, b Executor) int { return cmp.Compare(a.busyness(), b.busyness()) })
	return present
}

// weigh adds what this node knows to what an executor has announced.
func (p *Pool) weigh(m roster.Member) Executor {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forgetAnnounced()
	e := executorOf(m)
	e.load, e.refused = m.GetLoad()+p.unannounced[m.ID], p.refused[m.ID] == m.Version
	return e
}

// Find returns an executor if it is on record, and has neither stopped nor been lost.
func (p *Pool) Find(id uuid.UUID) (Executor, bool) {
	m, _ := p.roster.Find(id)
	return executorOf(m), !executorOf(m).gone()
}

// Count notes that an executor has been given work.
func (p *Pool) Count(e Executor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forgetAnnounced()
	p.unannounced[e.ID]++
}

// noteRefusal takes the executor as it was read before the request, so that an announcement which has come since still stands.
func (p *Pool) noteRefusal(e Executor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.refused, func(id uuid.UUID, version int64) bool {
		m, _ := p.roster.Find(id)
		return m.Version != version
	})
	p.refused[e.ID] = max(p.refused[e.ID], e.Version)
}

// forgetAnnounced needs the mutex held.
func (p *Pool) forgetAnnounced() {
	if time.Since(p.unannouncedSince) > member.Interval {
		clear(p.unannounced)
		p.unannouncedSince = time.Now()
	}
}

func hasLabels(has, wanted map[string]string) bool {
	for name, value := range wanted {
		if found, ok := has[name]; !ok || found != value {
			return false
		}
	}
	return true
}

// describe names the executors that have some labels, in a sentence.
func describe(labels map[string]string) string {
	if len(labels) == 0 {
		return "executor"
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, fmt.Sprintf("%s=%s", name, labels[name]))
	}
	return "executor with the labels " + strings.Join(pairs, ", ")
}

func noneRunning(labels map[string]string) *obstacle {
	return &obstacle{reason: "no " + describe(labels) + " is running: start one with `spindle serve executor`"}
}

// Any gives a request that needs no particular executor to each that has the labels, until one takes it.
// `passOn` says which of an executor's own refusals another might not share.
func (p *Pool) Any(ctx context.Context, wait Wait, labels map[string]string, passOn func(error) bool, try func(context.Context, Executor) error) error {
	return (&waiter{pool: p, Wait: wait}).persist(ctx, func() error {
		var failure error
		for _, e := range p.Present(labels) {
			err := e.Do(ctx, func(ctx context.Context) error { return try(ctx, e) })
			if !isObstacle(err) && (err == nil || passOn == nil || !passOn(err)) {
				return err
			}
			if failure == nil || isObstacle(err) {
				failure = err
			}
		}
		return cmp.Or(failure, error(noneRunning(labels)))
	})
}

// At gives a request to one executor, and does nothing if that one is gone, or comes to be.
func (p *Pool) At(ctx context.Context, wait Wait, id uuid.UUID, try func(context.Context, Executor) error) error {
	return (&waiter{pool: p, Wait: wait}).persist(ctx, func() error {
		if e, present := p.Find(id); present {
			return e.Do(ctx, func(ctx context.Context) error { return try(ctx, e) })
		}
		return nil
	})
}
