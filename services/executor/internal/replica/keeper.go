// Package replica keeps an executor's local copies of managed workspaces: which generation each is,
// when it is captured, and how it comes and goes.
//
// A workspace's folder has:
//
//	record.json    which generation is here, and which have left
//	progress.json  what has happened to the files since they came
//	files/         the files
package replica

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/checkpoint"
	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

// Config is what a Keeper works with.
type Config struct {
	Data      *datadir.Dir
	Store     *checkpoint.Store
	Sandboxes *sandbox.Host
	Logger    *slog.Logger
}

// Threads are those who work in workspaces.
type Threads interface {
	// Needs reports whether a call, a process or an uncollected result keeps a workspace from being handed over.
	Needs(tenant, workspace string) bool
	// Holds reports whether a turn is at work in a workspace.
	Holds(tenant, workspace string) bool
	// Overtime reports whether a drain's grace period is over.
	Overtime() bool
	// Left says that a workspace's generations up to this one are gone.
	Left(tenant, workspace string, generation int64)
	// MarkRestored makes the files the starting point of a turn's diff.
	MarkRestored(tenant string, workspace *executorv1.Workspace, files, thread, turn string) error
}

// A Keeper has all of an executor's copies.
type Keeper struct {
	Config
	threads Threads
	// life bounds the workers, which restore, capture and remove whether or not a caller waits.
	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
	// active counts the workers, the creations and the uses of copies.
	active atomic.Int64
	// due counts the checkpoints that have been promised and not yet captured.
	due atomic.Int64

	mu     sync.Mutex
	places map[key]*place
	// unclaimed has the keys of the places whose hand-over has yet to be answered.
	unclaimed sync.Map
}

type key struct{ tenant, id string }

// New returns a Keeper, which Open must follow.
func New(config Config) *Keeper {
	k := &Keeper{Config: config, places: map[key]*place{}}
	k.life, k.end = context.WithCancel(context.Background())
	return k
}

// Open finds the copies of earlier runs, and begins the captures that those still owed.
func (k *Keeper) Open(threads Threads) error {
	k.threads = threads
	return k.Data.Each(datadir.Workspaces, func(tenant, id, _ string) error {
		p, err := k.place(tenant, id)
		if err != nil {
			return nil //nolint:nilerr // What has no workspace's name is not ours.
		}
		return p.load()
	})
}

// Interrupt cuts short the work in the background, which the next Open takes up. No request may follow it.
func (k *Keeper) Interrupt() { k.end() }

// Close is Interrupt that waits.
func (k *Keeper) Close() {
	k.end()
	k.workers.Wait()
}

// Busy reports whether any copy is in use, or is being made, captured or uploaded.
func (k *Keeper) Busy() bool {
	return k.active.Load() > 0 || k.Store.Pending() > 0
}

func (k *Keeper) work(do func()) {
	k.active.Add(1)
	k.workers.Go(func() {
		defer k.active.Add(-1)
		do()
	})
}

func (k *Keeper) place(tenant, id string) (*place, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	p := k.places[key{tenant, id}]
	if p == nil {
		dir, err := k.Data.Workspace(tenant, id)
		if err != nil {
			return nil, err
		}
		p = &place{keeper: k, key: key{tenant, id}, dir: dir, changing: make(chan struct{}, 1)}
		k.places[p.key] = p
	}
	p.lastAsked = time.Now()
	return p, nil
}

// placeOf is place for a request about one generation of a managed workspace.
func (k *Keeper) placeOf(tenant string, workspace *executorv1.Workspace) (*place, error) {
	if IsBound(workspace) {
		return nil, errBound
	}
	p, err := k.place(tenant, workspace.GetId())
	if err == nil && workspace.GetGeneration() < firstGeneration {
		return nil, fault.Invalid.Errorf("a managed workspace's generation starts at %d", firstGeneration)
	}
	return p, err
}

// replicas returns the copies that are here.
func (k *Keeper) replicas() (found []*replica) {
	k.mu.Lock()
	places := slices.Collect(maps.Values(k.places))
	k.mu.Unlock()
	for _, p := range places {
		if _, r := p.state(); r != nil {
			found = append(found, r)
		}
	}
	return found
}

// Use returns a workspace for one request. It restores a generation that is new here.
func (k *Keeper) Use(ctx context.Context, tenant string, workspace *executorv1.Workspace) (Site, error) {
	if IsBound(workspace) {
		return bound{k.Sandboxes}, datadir.CheckID("workspace_id", workspace.GetId())
	}
	p, err := k.placeOf(tenant, workspace)
	for err == nil {
		if _, r := p.state(); r != nil && r.generation == workspace.GetGeneration() && r.enter() {
			return r, nil
		}
		err = p.change(ctx, func() error { return p.open(workspace) })
	}
	return nil, err
}

// Files returns the folder of a managed workspace's generation, or nothing if that is not here.
func (k *Keeper) Files(tenant string, workspace *executorv1.Workspace) (string, error) {
	if IsBound(workspace) {
		return "", nil
	}
	p, err := k.place(tenant, workspace.GetId())
	if err != nil {
		return "", err
	}
	if _, r := p.state(); r != nil && r.generation == workspace.GetGeneration() {
		return r.Files(), nil
	}
	return "", nil
}
