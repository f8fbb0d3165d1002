package replica

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/checkpoint"
)

// pollInterval is how often a hand-over looks for processes, whose end sends no signal.
const pollInterval = 20 * time.Millisecond

var errInUse = errors.New("the workspace is in use")

// HandOver gives up a generation once nothing needs it, and returns the checkpoint that has its files.
func (k *Keeper) HandOver(ctx context.Context, tenant string, workspace *executorv1.Workspace) (*executorv1.Checkpoint, error) {
	p, err := k.placeOf(tenant, workspace)
	if err != nil {
		return nil, err
	}
	generation := workspace.GetGeneration()
	for {
		if err = p.change(ctx, func() error { return p.seal(workspace) }); !errors.Is(err, errInUse) {
			break
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	sealed, _ := p.state()
	if err == nil && sealed.Sealed != generation {
		err = p.departed(generation)
	}
	if err == nil && sealed.Final != refOf(workspace.GetBase()) {
		_, err = k.fetch(ctx, familyOf(tenant, workspace), sealed.Final)
	}
	if err != nil {
		return nil, classify(err)
	}
	defer k.unclaimed.Delete(p.key)
	return Checkpoint(sealed.Final), p.change(ctx, func() error {
		if now, _ := p.state(); now.Generation != generation {
			return nil
		}
		return p.forget()
	})
}

// Unclaimed reports whether a hand-over has made a last checkpoint that no caller has learnt of.
func (k *Keeper) Unclaimed() bool {
	for range k.unclaimed.Range {
		return true
	}
	return false
}

// seal ends a generation here, unless it has ended. Its last checkpoint may still be on its way.
func (p *place) seal(workspace *executorv1.Workspace) error {
	next, r := p.state()
	generation := workspace.GetGeneration()
	if next.Sealed == generation {
		return nil
	}
	if err := p.admit(generation); err != nil {
		return err
	}
	if r == nil || r.generation != generation {
		return p.leave(generation, refOf(workspace.GetBase()))
	}
	threads := p.keeper.threads
	return r.whileShut(func() bool { return threads.Needs(p.tenant, p.id) }, func() error {
		r.stopSandboxes()
		final, err := r.await(r.catchUp)
		if err != nil {
			return err
		}
		if err = p.leave(generation, final); err == nil {
			p.keeper.unclaimed.Store(p.key, nil)
		}
		return err
	})
}

// leave records that a generation has ended with these files, and removes them.
func (p *place) leave(generation int64, final checkpoint.Ref) error {
	next, _ := p.state()
	next.Generation, next.Sealed, next.Final = generation, generation, final
	if err := p.vacate(next); err != nil {
		return err
	}
	return p.removeFiles()
}

// Delete removes a workspace's copy, unless that is of the generation below or a later one. Zero removes any.
func (k *Keeper) Delete(ctx context.Context, tenant, id string, below int64) error {
	p, err := k.place(tenant, id)
	if err != nil {
		return err
	}
	k.unclaimed.Delete(p.key)
	return p.change(ctx, func() error {
		next, _ := p.state()
		switch {
		case below <= 0:
			p.retire(record{deleted: true})
			k.threads.Left(tenant, id, math.MaxInt64) // It may be a bound one.
			return errors.Join(p.forget(), k.Data.Discard(p.dir))
		case next.Generation >= below || next.Generation == 0:
			return nil
		}
		next.Generation = below
		if err := p.vacate(next); err != nil {
			return err
		}
		return errors.Join(p.forget(), p.removeFiles())
	})
}

// DeleteTenant removes all of a tenant's copies, and gives up their uploads.
func (k *Keeper) DeleteTenant(ctx context.Context, tenant string) (err error) {
	k.mu.Lock()
	known := slices.Collect(maps.Keys(k.places))
	k.mu.Unlock()
	for _, place := range known {
		if place.tenant == tenant {
			err = errors.Join(err, k.Delete(ctx, tenant, place.id, 0))
		}
	}
	return err
}
