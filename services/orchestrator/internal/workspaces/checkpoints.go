package workspaces

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	confirmationsAtOnce  = 256
	confirmationInterval = time.Second
	// uploadPatience is how long a fork or a revert waits for the checkpoint that it needs.
	uploadPatience   = 30 * time.Second
	uploadRetryDelay = 250 * time.Millisecond
)

var errStillPending = fault.New(fault.KindUnavailable, "the files of that turn have not reached the object store yet: try again")

// FilesAt returns the checkpoint that has a thread's nth environment as it stood after an event. Nil is no files.
func (k Keeper) FilesAt(ctx context.Context, key thread.Key, nth int, environment custody.Environment, seq int64) (*executorv1.Checkpoint, error) {
	checkpoint, found, err := k.Store.CheckpointAt(ctx, key, nth, seq)
	if err != nil || !found {
		return environment.Workspace.GetOrigin(), err
	}
	waiting, cancel := context.WithTimeout(ctx, uploadPatience)
	defer cancel()
	for checkpoint.State == custody.CheckpointPending {
		state, _, err := k.settle(waiting, checkpoint)
		if err == nil {
			checkpoint.State = state
			continue
		}
		if errors.Is(err, errStillPending) {
			_ = k.Executor.Rescue(waiting, key.Tenant, environment) // Otherwise it is tried again.
		}
		if chore.Sleep(waiting, uploadRetryDelay) != nil {
			return nil, errStillPending
		}
	}
	if checkpoint.State == custody.CheckpointLost {
		return nil, fault.New(fault.KindConflict, "the files of that turn were lost with an executor: choose an earlier turn or a later one")
	}
	return checkpoint.Ref(), nil
}

// settle finds out whether a checkpoint counts, and fails while that is still open. It moves no workspace.
func (k Keeper) settle(ctx context.Context, checkpoint custody.Checkpoint) (custody.CheckpointState, *executorv1.AwaitCheckpointResponse, error) {
	workspace, err := k.Store.Workspace(ctx, checkpoint.Thread.Tenant, checkpoint.Workspace)
	if err != nil && !fault.Is(err, fault.KindNotFound) {
		return "", nil, err
	}
	asked, isHolder := k.Executor.Pool.Find(custody.ExecutorID(workspace))
	if !isHolder {
		present := k.Executor.Pool.Present(nil)
		if len(present) == 0 {
			return "", nil, errNoExecutor
		}
		asked = present[0]
	}
	stored, err := k.Executor.AwaitCheckpoint(ctx, asked, checkpoint)
	if err != nil {
		return "", nil, err
	}
	if stored == nil && !isHolder && workspace.GetGeneration() == checkpoint.Generation {
		return "", nil, errStillPending // Its executor may come back with it.
	}
	state, err := k.Store.SettleCheckpoint(ctx, checkpoint, stored != nil)
	return state, stored, err
}

// Amender changes a thread through its one writer.
type Amender func(context.Context, thread.Key, func(*thread.Log) error) error

// Confirm has logs name their checkpoints once those are whole in the object store, until ctx ends.
// It hears of this node's from `begun`, and finds in the store those that were missed or took long.
func (k Keeper) Confirm(ctx context.Context, begun <-chan custody.Checkpoint, amend Amender) {
	var workers errgroup.Group
	workers.SetLimit(confirmationsAtOnce)
	take := func(checkpoint custody.Checkpoint) {
		workers.Go(func() error { return k.confirm(ctx, checkpoint, amend) })
	}
	var sweeper sync.WaitGroup
	sweeper.Go(func() {
		chore.Every(ctx, confirmationInterval, func() {
			due, _ := k.Store.DueCheckpoints(ctx, confirmationsAtOnce) // The lease's keeper reports an outage.
			for _, checkpoint := range due {
				take(checkpoint)
			}
		})
	})
	for ctx.Err() == nil {
		select {
		case checkpoint := <-begun:
			take(checkpoint)
		case <-ctx.Done():
		}
	}
	sweeper.Wait()
	_ = workers.Wait() // One that failed falls due again.
}

func (k Keeper) confirm(ctx context.Context, checkpoint custody.Checkpoint, amend Amender) error {
	ctx, cancel := context.WithTimeout(ctx, store.CheckpointPatience-confirmationInterval)
	defer cancel()
	state, stored, err := k.settle(ctx, checkpoint)
	if err != nil || state != custody.CheckpointStored {
		return err
	}
	err = amend(ctx, checkpoint.Thread, func(log *thread.Log) error {
		if log.Checkpointed(checkpoint.Checkpoint, stored.GetStoredBytes()); stored.GetWarning() != "" {
			log.WarnOnce(stored.GetWarning())
		}
		return nil
	})
	if fault.Is(err, fault.KindNotFound) {
		return k.Store.CloseCheckpoint(ctx, checkpoint)
	}
	return err
}
