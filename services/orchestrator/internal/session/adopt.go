package session

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	sweepsPerLease = 8
	// unreadablePause is how long a thread whose log could not be read is left alone.
	unreadablePause = time.Minute
)

// Adopt continues turns that have no live owner, and drops the sessions of
// threads that others have taken from this node, until ctx ends.
func (r *Registry) Adopt(ctx context.Context) {
	chore.Every(ctx, r.config.Lease/sweepsPerLease, func() {
		if r.config.Store.LapsedLately() {
			r.dropFenced(ctx)
		}
		keys, _ := r.config.Store.Unattended(ctx) // The lease's keeper reports an outage.
		for _, key := range keys {
			if failed, known := r.unreadable.Load(key); !known || time.Since(failed.(time.Time)) > unreadablePause {
				r.unreadable.Delete(key)
				_, _ = r.occupy(key, r.adopt) // What cannot be loaded now is found again.
			}
		}
	})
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
