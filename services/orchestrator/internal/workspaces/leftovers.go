package workspaces

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/placement"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
)

const (
	sweepInterval = 30 * time.Second
	// promptRemoval is how long a request waits for files to go, before the sweep takes over.
	promptRemoval = 5 * time.Second
)

var errNoExecutor = errors.New("no executor is running")

// Abandon removes what was made for a creation that failed.
func (k Keeper) Abandon(ctx context.Context, reservation custody.Leftovers) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), promptRemoval)
	defer cancel()
	// After an error the reservation runs out by itself.
	if condemned, _ := k.Store.Condemn(ctx, reservation); condemned {
		k.Remove(ctx, reservation)
	}
}

// Remove removes leftovers now if it can, and otherwise leaves them to the sweep.
func (k Keeper) Remove(ctx context.Context, leftovers custody.Leftovers) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), promptRemoval)
	defer cancel()
	_ = k.remove(ctx, leftovers)
}

// remove asks every executor, since a thread leaves a home folder wherever it has worked.
func (k Keeper) remove(ctx context.Context, leftovers custody.Leftovers) error {
	if leftovers.Thread != uuid.Nil && !leftovers.Superseded {
		if err := k.Executor.ForgetSecrets(ctx, leftovers.Tenant, leftovers.Thread); err != nil {
			return err
		}
	}
	present := k.Executor.Pool.Present(nil)
	if leftovers.Executor != uuid.Nil {
		present = slices.DeleteFunc(present, func(e placement.Executor) bool { return e.ID != leftovers.Executor })
	}
	if len(present) == 0 && len(leftovers.Workspaces) > 0 {
		return errNoExecutor
	}
	var removals errgroup.Group
	for _, executor := range present {
		removals.Go(func() error { return k.Executor.Remove(ctx, executor, leftovers) })
	}
	if err := removals.Wait(); err != nil {
		return err
	}
	if leftovers.Superseded {
		return k.Store.Cleared(ctx, leftovers, nil)
	}
	var away []uuid.UUID
	for _, workspace := range leftovers.Workspaces {
		holder, through := custody.ExecutorID(workspace), present[0]
		if i := slices.IndexFunc(present, func(e placement.Executor) bool { return e.ID == holder }); i >= 0 {
			through = present[i]
		} else if holder != uuid.Nil && leftovers.Executor == uuid.Nil {
			away = append(away, holder)
		}
		garbage, err := k.Store.Garbage(ctx, leftovers.Tenant, workspace)
		if err == nil {
			err = k.Executor.Prune(ctx, through, garbage)
		}
		if err != nil {
			return err
		}
	}
	return k.Store.Cleared(ctx, leftovers, away)
}

// Sweep removes whatever is due, now and then, until ctx ends.
func (k Keeper) Sweep(ctx context.Context) {
	chore.Every(ctx, sweepInterval, func() {
		for k.sweepSome(ctx) {
		}
		_ = k.Store.Expire(ctx)
	})
}

// sweepSome reports whether it should be called again at once.
func (k Keeper) sweepSome(ctx context.Context) (more bool) {
	var present []uuid.UUID
	for _, executor := range k.Executor.Pool.Present(nil) {
		present = append(present, executor.ID)
	}
	if len(present) == 0 {
		return false
	}
	due, _ := k.Store.DueLeftovers(ctx, present) // The lease's keeper reports an outage.
	more = len(due) == store.LeftoversPerSweep
	for _, leftovers := range due {
		if err := k.remove(ctx, leftovers); err != nil && ctx.Err() == nil {
			k.Logger.Warn("cannot remove the files of a deleted thread or environment yet", "error", err)
			_, _ = k.Store.Condemn(ctx, leftovers) // That puts them behind all others that are due.
			more = false
		}
	}
	return more && ctx.Err() == nil
}
