// Package workspaces keeps the executor's files in step with the store's rows,
// though no transaction spans the two: what is made is first reserved, and what
// is deleted stays on record until it is gone.
package workspaces

import (
	"context"
	"log/slog"
	"net/url"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/timestamppb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
)

const (
	firstGeneration = 1
	sweepInterval   = 30 * time.Second
	// promptRemoval is how long a request waits for files to go, before the sweep takes over.
	promptRemoval = 5 * time.Second
)

// A Keeper makes and removes workspaces.
type Keeper struct {
	Store    *store.Store
	Executor *sandbox.Client
	Logger   *slog.Logger
}

// Reserve records that up to n workspaces, and a thread's files if threadID is not zero, are about to be made.
func (k Keeper) Reserve(ctx context.Context, tenant, threadID uuid.UUID, n int) (store.Leftovers, error) {
	reservation := store.Leftovers{ID: uuid.New(), Tenant: tenant, Thread: threadID}
	for range n {
		reservation.Workspaces = append(reservation.Workspaces, uuid.New())
	}
	return reservation, k.Store.Reserve(ctx, reservation)
}

// Make makes a reservation's nth workspace, and returns the environment to store for it.
func (k Keeper) Make(ctx context.Context, reservation store.Leftovers, nth int, spec *spindlev1.EnvironmentSpec) (store.Environment, error) {
	return k.make(ctx, reservation, nth, spec, uuid.Nil)
}

// Fork returns what a fork has in place of its parent's environment: the same
// one if that is shared, the same folder if it is bound, and otherwise a copy.
func (k Keeper) Fork(ctx context.Context, reservation store.Leftovers, nth int, original store.Environment) (store.Environment, error) {
	switch spec := original.Proto.GetSpec(); {
	case original.Proto.GetThreadId() == "":
		return original, nil
	case spec.GetBound() != nil:
		return k.Make(ctx, reservation, nth, spec)
	default:
		return k.make(ctx, reservation, nth, spec, original.Workspace)
	}
}

func (k Keeper) make(ctx context.Context, reservation store.Leftovers, nth int, spec *spindlev1.EnvironmentSpec, copyOf uuid.UUID) (store.Environment, error) {
	workspace := reservation.Workspaces[nth]
	root, cwd, err := k.Executor.CreateWorkspace(ctx, reservation.Tenant, workspace, copyOf, spec)
	if err != nil {
		return store.Environment{}, err
	}
	environment := &spindlev1.Environment{Id: workspace.String(), Spec: recorded(spec), Root: root, Cwd: cwd, CreateTime: timestamppb.Now()}
	if reservation.Thread != uuid.Nil {
		environment.ThreadId = reservation.Thread.String()
	}
	return store.Environment{Proto: environment, Workspace: workspace, Generation: firstGeneration}, nil
}

// recorded leaves out what was needed only to make the workspace.
func recorded(spec *spindlev1.EnvironmentSpec) *spindlev1.EnvironmentSpec {
	spec = sandbox.WithoutArchive(spec)
	if git := spec.GetGit(); git != nil {
		address, err := url.Parse(git.GetUrl())
		if git.Url = ""; err == nil {
			address.User = nil
			git.Url = address.String()
		}
	}
	return spec
}

// Abandon removes what was made for a creation that failed.
func (k Keeper) Abandon(ctx context.Context, reservation store.Leftovers) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), promptRemoval)
	defer cancel()
	// After an error the reservation runs out by itself.
	if condemned, _ := k.Store.Condemn(ctx, reservation); condemned {
		k.Remove(ctx, reservation)
	}
}

// Remove removes leftovers now if it can, and otherwise leaves them to the sweep.
func (k Keeper) Remove(ctx context.Context, leftovers store.Leftovers) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), promptRemoval)
	defer cancel()
	_ = k.remove(ctx, leftovers)
}

func (k Keeper) remove(ctx context.Context, leftovers store.Leftovers) error {
	if leftovers.Thread != uuid.Nil {
		if err := k.Executor.DeleteThread(ctx, leftovers.Tenant, leftovers.Thread); err != nil {
			return err
		}
	}
	for _, workspace := range leftovers.Workspaces {
		if err := k.Executor.DeleteWorkspace(ctx, leftovers.Tenant, workspace); err != nil {
			return err
		}
	}
	return k.Store.Cleared(ctx, leftovers)
}

// Sweep removes whatever is due, now and then, until ctx ends.
func (k Keeper) Sweep(ctx context.Context) {
	chore.Every(ctx, sweepInterval, func() {
		due, _ := k.Store.DueLeftovers(ctx) // The lease's keeper reports an outage.
		for _, leftovers := range due {
			if err := k.remove(ctx, leftovers); err != nil && ctx.Err() == nil {
				k.Logger.Warn("cannot remove the files of a deleted thread or environment yet", "error", err)
			}
		}
		_ = k.Store.Expire(ctx)
	})
}
