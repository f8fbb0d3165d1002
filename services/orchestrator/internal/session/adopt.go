package session

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	sweepsPerLease = 8
	// maxAdoptions bounds the logs that are read at once, however many threads a dead node leaves.
	maxAdoptions = 16
	// unreadablePause is how long a thread whose log could not be read is left alone.
	unreadablePause = time.Minute
)

// Adopt continues turns that have no live owner, and drops the sessions of threads that
// others have taken from this node, until ctx ends. A signal from left makes it look at once.
func (r *Registry) Adopt(ctx context.Context, left <-chan struct{}) {
	ticker := time.NewTicker(r.config.Lease / sweepsPerLease)
	defer ticker.Stop()
	for ctx.Err() == nil {
		if r.config.Store.LapsedLately() {
			r.dropFenced(ctx)
		}
		r.adoptUnattended(ctx)
		select {
		case <-ticker.C:
		case <-left:
		case <-ctx.Done():
		}
	}
}

func (r *Registry) adoptUnattended(ctx context.Context) {
	keys, _ := r.config.Store.Unattended(ctx) // The lease's keeper reports an outage.
	r.mu.Lock()
	keys = slices.DeleteFunc(keys, func(key thread.Key) bool { return r.slots[key] != nil })
	r.mu.Unlock()
	// Nodes that went through the list in one order would contend for every thread.
	rand.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] }) //nolint:gosec // The order is no secret.
	var loads errgroup.Group
	loads.SetLimit(maxAdoptions)
	for _, key := range keys {
		if failed, known := r.unreadable.Load(key); known && time.Since(failed.(time.Time)) < unreadablePause || ctx.Err() != nil {
			continue
		}
		r.unreadable.Delete(key)
		loads.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, r.config.Lease) // A slow load goes on, but holds up no others.
			defer cancel()
			_, err := r.await(ctx, key, r.adopt)
			return err
		})
	}
	_ = loads.Wait() // What cannot be loaded now is found again.
}

func (r *Registry) adopt(ctx context.Context, key thread.Key) (*session, error) {
	adopted, err := r.load(ctx, key)
	_, elsewhere := errors.AsType[*store.OwnedElsewhereError](err)
	if err != nil && !elsewhere && !fault.Is(err, fault.KindNotFound) && !store.IsTransient(err) && ctx.Err() == nil {
		r.config.Logger.Error("cannot load a thread", "thread", key.ID, "error", err)
		r.unreadable.Store(key, time.Now())
	}
	return adopted, err
}

// dropFenced finds the sessions that would not notice a new owner, because they have nothing to append.
func (r *Registry) dropFenced(ctx context.Context) {
	r.mu.Lock()
	slots := maps.Clone(r.slots)
	r.mu.Unlock()
	maps.DeleteFunc(slots, func(_ thread.Key, place *slot) bool { return !place.inhabited() })
	if len(slots) == 0 {
		return
	}
	heads, err := r.config.Store.Heads(ctx, slices.Collect(maps.Keys(slots))...)
	for key, place := range slots {
		if err == nil && heads[key].Epoch != place.session.claim.Epoch {
			place.session.abort(fault.ErrFenced)
		}
	}
}
