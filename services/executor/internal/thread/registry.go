// Package thread holds what an executor knows of each thread: its epoch, its
// calls, its sandboxes and their processes.
package thread

import (
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spindle/spindle/internal/vault"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/gitstatus"
	"github.com/spindle/spindle/services/executor/internal/limits"
	"github.com/spindle/spindle/services/executor/internal/mcpclient"
	"github.com/spindle/spindle/services/executor/internal/replica"
	"github.com/spindle/spindle/services/executor/internal/shelf"
	"github.com/spindle/spindle/services/executor/internal/slots"
	"github.com/spindle/spindle/services/executor/internal/system"
	"github.com/spindle/spindle/services/executor/internal/workspace"
)

// Config is what a Registry works with.
type Config struct {
	// Limits are the executor's own.
	Limits     limits.Limits
	Data       *datadir.Dir
	Workspaces *workspace.Store
	Replicas   *replica.Keeper
	Vault      *vault.Cache
	Systems    *system.Builder
	Slots      *slots.Slots
	Skills     *shelf.Shelf
	// ReleaseDelay is how long a sandbox outlives the last request, if nothing holds it.
	ReleaseDelay time.Duration
	// IdleLimit is how long anything of a thread's, but its files, outlives the last request.
	IdleLimit time.Duration
	Logger    *slog.Logger
}

// A Registry is the threads that are in memory.
type Registry struct {
	config      Config
	incarnation string
	// goroutines are those of calls and processes.
	goroutines sync.WaitGroup
	statuses   gitstatus.Cache
	tokens     *mcpclient.Tokens
	outposts   mcpclient.Outposts
	// grace ends when commands may run no longer.
	grace    context.Context
	endGrace context.CancelFunc

	mu      sync.Mutex
	threads map[key]*thread
}

type key struct{ tenant, thread string }

// NewRegistry returns a new incarnation of the executor.
func NewRegistry(config Config) *Registry {
	r := &Registry{config: config, incarnation: rand.Text(), threads: map[key]*thread{}, tokens: mcpclient.NewTokens()}
	r.outposts.IdleLimit = config.IdleLimit
	r.grace, r.endGrace = context.WithCancel(context.Background())
	return r
}

// Close ends every sandbox. No request may be under way, or come after it.
func (r *Registry) Close() {
	var closing sync.WaitGroup
	for _, t := range r.loaded() {
		closing.Go(t.shutDown)
	}
	closing.Wait()
	r.goroutines.Wait()
	r.outposts.Close()
}

func (r *Registry) loaded() []*thread {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.threads))
}

func (r *Registry) anyThread(match func(*thread) bool) bool {
	return slices.ContainsFunc(r.loaded(), match)
}

// enter returns a thread, which stays in memory until the matching leave.
func (r *Registry) enter(k key) (*thread, error) {
	for {
		t, err := r.find(k)
		if err != nil {
			return nil, err
		}
		if entered, err := t.enter(); entered || err != nil {
			return t, err
		}
	}
}

func (r *Registry) find(k key) (*thread, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.threads[k]; t != nil {
		return t, nil
	}
	dir, err := r.config.Data.Thread(k.tenant, k.thread)
	if err != nil {
		return nil, err
	}
	r.threads[k] = newThread(r, k, dir)
	return r.threads[k], nil
}

func (r *Registry) forget(k key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.threads, k)
}

// asOwner is enter for a request that only the thread's newest owner may make.
// The check and admit, if given, are one step, so no older owner slips in between.
func (r *Registry) asOwner(owner *executorv1.Owner, admit func(*thread) error) (*thread, error) {
	t, err := r.enter(key{owner.GetTenantId(), owner.GetThreadId()})
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	if err = t.fence(owner.GetEpoch()); err == nil && admit != nil {
		err = admit(t)
	}
	t.mu.Unlock()
	if err != nil {
		t.leave()
		return nil, err
	}
	return t, nil
}

// inScope is asOwner for a request that names a workspace, and may confirm results.
func (r *Registry) inScope(scope *executorv1.Scope, admit func(*thread) error) (*thread, error) {
	return r.asOwner(scope.GetOwner(), func(t *thread) error {
		t.confirm(scope.GetConfirmedCallIds())
		return admit(t)
	})
}

// CloseThread ends a thread's sandboxes, and may remove its files.
func (r *Registry) CloseThread(tenant, id string, deleteFiles bool) error {
	t, err := r.enter(key{tenant, id})
	if err != nil {
		return err
	}
	defer t.leave()
	t.lifecycle.Lock()
	defer t.lifecycle.Unlock()
	t.end()
	if !deleteFiles {
		return nil
	}
	t.mu.Lock()
	t.deleted = true
	t.dropResults()
	t.mu.Unlock()
	return r.config.Data.Discard(t.dir)
}

// Incarnation is new at each start of the executor.
func (r *Registry) Incarnation() string { return r.incarnation }

// CloseTenant ends the sandboxes of all a tenant's threads that are in memory, and removes those threads' files.
func (r *Registry) CloseTenant(tenant string) error {
	var closing errgroup.Group
	for _, t := range r.loaded() {
		if t.key.tenant == tenant {
			closing.Go(func() error { return r.CloseThread(tenant, t.key.thread, true) })
		}
	}
	return closing.Wait()
}
