package replica

import (
	"context"
	"maps"
	"slices"
	"time"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/checkpoint"
)

const (
	// confirmTimeout is how long an eviction waits to hear that the object store has a copy's files.
	confirmTimeout = 2 * time.Second
	// memoryTime is how long a workspace that has no record is remembered.
	memoryTime = time.Hour
)

// Evict removes copies that have been idle this long and are in the object store, the stalest first, until there is enough room.
func (k *Keeper) Evict(ctx context.Context, idle time.Duration, enough func() bool) {
	lastUses := map[*replica]time.Time{}
	for _, r := range k.replicas() {
		r.mu.Lock()
		if r.users == 0 && !r.differs && time.Since(r.lastUse) >= idle {
			lastUses[r] = r.lastUse
		}
		r.mu.Unlock()
	}
	for _, r := range slices.SortedFunc(maps.Keys(lastUses), func(a, b *replica) int { return lastUses[a].Compare(lastUses[b]) }) {
		if enough() {
			return
		}
		if err := r.evict(ctx); err == nil {
			k.Logger.Info("a workspace's local copy was removed to free the disk", "workspace", r.place.id)
		}
	}
}

func (r *replica) evict(ctx context.Context) error {
	p, threads := r.place, r.place.keeper.threads
	needed := func() bool { return threads.Holds(p.tenant, p.id) || threads.Needs(p.tenant, p.id) }
	if needed() || !r.verify(ctx) {
		return errInUse
	}
	stored, _ := r.last()
	if known, _ := p.state(); stored.ID != "" {
		limited, cancel := context.WithTimeout(ctx, confirmTimeout)
		defer cancel()
		if _, err := p.keeper.Store.Await(limited, checkpoint.Family{Tenant: p.tenant, ID: known.Family}, stored); err != nil {
			return err
		}
	}
	return p.change(ctx, func() error {
		return r.whileShut(needed, func() error {
			if _, current := p.state(); current != r || r.settle(r.life) != nil {
				return errInUse
			}
			if last, clean := r.last(); !clean || last != stored {
				return errInUse
			}
			if err := p.leave(r.generation, stored); err != nil {
				return err
			}
			return p.forget()
		})
	})
}

// verify reports whether the files equal the last checkpoint. It compares them if they may not.
func (r *replica) verify(ctx context.Context) bool {
	r.mu.Lock()
	if r.progress.Dirty && !r.differs && r.life.Err() == nil {
		r.enqueue(func() { _, _ = r.paused(r.compare) }) // One that cannot be compared stays dirty.
	}
	r.mu.Unlock()
	err := r.settle(ctx)
	_, clean := r.last()
	return clean && err == nil
}

// AllStored reports whether the object store has the files of every copy.
func (k *Keeper) AllStored(ctx context.Context) bool {
	return !slices.ContainsFunc(k.replicas(), func(r *replica) bool { return !r.verify(ctx) }) && k.Pending() == 0
}

// Stuck reports whether a workspace is here and cannot move, since the disk has no room for its checkpoint.
func (k *Keeper) Stuck(tenant string, workspace *executorv1.Workspace) bool {
	p, err := k.placeOf(tenant, workspace)
	if err != nil {
		return false
	}
	_, r := p.state()
	if r == nil || r.generation != workspace.GetGeneration() {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stuck
}

// Tidy forgets the workspaces that have no record, and that nobody has asked about for long.
func (k *Keeper) Tidy() {
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.DeleteFunc(k.places, func(_ key, p *place) bool {
		if time.Since(p.lastAsked) < memoryTime || len(p.changing) > 0 {
			return false
		}
		known, _ := p.state()
		return known.Generation == 0
	})
}
