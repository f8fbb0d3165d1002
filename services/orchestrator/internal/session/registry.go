package session

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/feed"
	"github.com/spindle/spindle/services/orchestrator/internal/model"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/turn"
)

const (
	createdBacklog    = 256
	checkpointBacklog = 1024
	maxOpenDuration   = 5 * time.Minute
)

// Config holds what every session is given. All of it lives as long as the process.
type Config struct {
	Store      *store.Store
	Feeds      *feed.Hub
	Sampler    *model.Client
	Executor   *sandbox.Client
	Extensions *extension.Registry
	Settings   *settings.Resolver
	// Lease is the store's.
	Lease time.Duration
	// IdleTimeout is how long a thread with no turn stays loaded.
	IdleTimeout time.Duration
	// ParkAfter is how long a turn that only waits for people keeps its sandboxes.
	ParkAfter time.Duration
	Tracer    trace.Tracer
	Logger    *slog.Logger
}

// A Registry is the live map of this node's sessions. It is not the list of
// threads, which is the store's: a thread is loaded when it is changed or has a
// turn to run, and unloading it deletes nothing.
type Registry struct {
	config  Config
	created chan thread.Key
	node    node
	// life bounds every session, and every load.
	life   context.Context
	end    context.CancelCauseFunc
	active sync.WaitGroup
	// unreadable has, for a thread that could not be adopted, when that was.
	unreadable sync.Map

	mu       sync.Mutex
	slots    map[thread.Key]*slot
	draining bool
}

// A node is what a registry's sessions share at run time.
type node struct {
	trials      turn.Trials
	checkpoints chan custody.Checkpoint
	resting     resting
}

// A slot is a thread's place in the map, from before it is loaded until its session has ended.
type slot struct {
	ready   chan struct{} // Closed once session or err is set.
	session *session
	err     error
	gone    chan struct{} // Closed once the slot has left the map.
}

func (s *slot) inhabited() bool { return isClosed(s.ready) && s.err == nil }

// NewRegistry returns an empty registry. Call Shutdown when done with it.
func NewRegistry(config Config) *Registry {
	r := &Registry{config: config, created: make(chan thread.Key, createdBacklog), slots: map[thread.Key]*slot{}}
	r.node = node{trials: turn.NewTrials(), checkpoints: make(chan custody.Checkpoint, checkpointBacklog)}
	r.life, r.end = context.WithCancelCause(context.Background())
	return r
}

// Created gives notice of new threads, and drops notices that are not taken in time.
func (r *Registry) Created() <-chan thread.Key { return r.created }

// Checkpoints gives notice of those that turns have begun, and drops notices that are not taken in time.
func (r *Registry) Checkpoints() <-chan custody.Checkpoint { return r.node.checkpoints }

// Loaded returns the number of threads in the live map.
func (r *Registry) Loaded() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.slots)
}

// Update changes a thread through its one writer, and returns once that is committed.
// change has the log to itself; if it returns an error, it must have added nothing.
func (r *Registry) Update(ctx context.Context, key thread.Key, change func(*thread.Log) error) error {
	return r.with(ctx, key, func(s *session) error { return s.send(ctx, change, true) })
}

// Thread returns what extensions may use of a thread.
func (r *Registry) Thread(ctx context.Context, key thread.Key) (loaded extension.Thread, err error) {
	err = r.with(ctx, key, func(s *session) error {
		loaded = s.thread
		return nil
	})
	return loaded, err
}

// with runs use on a thread's session, loading it if it must. If another node
// has the thread, the error is a *store.OwnedElsewhereError.
func (r *Registry) with(ctx context.Context, key thread.Key, use func(*session) error) error {
	for {
		place, err := r.await(ctx, key, r.load)
		if err == nil {
			err = use(place.session)
		}
		if !errors.Is(err, errClosed) {
			return err
		}
		<-place.gone
	}
}

type opener func(context.Context, thread.Key) (*session, error)

func (r *Registry) await(ctx context.Context, key thread.Key, open opener) (*slot, error) {
	place, err := r.occupy(key, open)
	if err != nil {
		return nil, err
	}
	select {
	case <-place.ready:
		return place, place.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// occupy returns a thread's slot. A new one gets a goroutine, which opens the session and then owns it.
func (r *Registry) occupy(key thread.Key, open opener) (*slot, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.draining {
		return nil, fault.ErrShuttingDown
	}
	if place := r.slots[key]; place != nil {
		return place, nil
	}
	place := &slot{ready: make(chan struct{}), gone: make(chan struct{})}
	r.slots[key] = place
	r.active.Go(func() { r.inhabit(key, place, open) })
	return place, nil
}

func (r *Registry) inhabit(key thread.Key, place *slot, open opener) {
	defer close(place.gone)
	ctx, abort := context.WithCancelCause(r.life)
	defer abort(nil)
	opening, cancel := context.WithTimeout(ctx, maxOpenDuration)
	place.err = r.config.guard(key, func() (err error) {
		place.session, err = open(opening, key)
		return err
	})
	cancel()
	if place.err != nil && ctx.Err() != nil {
		place.err = context.Cause(ctx)
	}
	if place.err == nil {
		place.session.abort = abort
		close(place.ready)
		place.session.run(ctx)
	} else {
		defer close(place.ready)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.slots, key)
}

// guard makes a panic an error, so that one thread's log cannot take the others down.
func (c *Config) guard(key thread.Key, work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			c.Logger.Error("a thread panicked", "thread", key.ID, "cause", cause, "stack", string(debug.Stack()))
			err = errPanicked
		}
	}()
	return work()
}
