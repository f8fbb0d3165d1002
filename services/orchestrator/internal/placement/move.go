package placement

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/status"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
)

const (
	handOverTimeout = time.Hour
	findTimeout     = time.Minute
	recordGrace     = time.Second
)

// handOver has an executor put all of a workspace in the object store, and records that it is nowhere else.
func (w *Workspace) handOver(ctx context.Context, from Site) error {
	if err := w.Refresh(ctx); err != nil || w.record.Load() != from.record {
		return cmp.Or(err, errMoved)
	}
	next := custody.NextGeneration(from.record)
	err := from.Do(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, handOverTimeout)
		defer cancel()
		left, err := from.RPC.HandOver(ctx, &executorv1.HandOverRequest{TenantId: w.tenant.String(), Workspace: from.Workspace})
		next.Placed, next.Base = false, left.GetCheckpoint()
		return err
	})
	if err != nil {
		return asObstacle(ctx, err, "the executor at "+from.GetAddress()+" cannot hand the workspace over")
	}
	// The executor may exit now that it has answered, so its answer is recorded even if this node is stopping.
	recording, cancel := outlast(ctx, recordGrace)
	defer cancel()
	return cmp.Or(w.pool.store.MoveWorkspace(recording, w.tenant, custody.Move{From: from.record, To: next}), errMoved)
}

// outlast returns a context that ends a while after ctx does.
func outlast(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return longer, func() { stop(); cancel() }
}

// place gives a workspace that has no executor, or whose executor is gone, to the best one that can restore it.
func (w *Workspace) place(ctx context.Context, from *storedv1.Workspace) error {
	if _, known := w.pool.roster.Find(custody.ExecutorID(from)); !known && from.GetPlaced() {
		// It may have announced itself to another node a moment ago.
		if err := w.pool.roster.Refresh(ctx); err != nil {
			return asObstacle(ctx, err, "the executors cannot be listed")
		} else if _, present := w.Site(); present {
			return errMoved
		}
	}
	if !w.Environment().Managed() {
		return &obstacle{reason: "the executor that has the folder " + w.environment.GetRoot() + " is not running: start it again, with the same data folder"}
	}
	candidates := w.pool.Present(w.labels())
	// The one that had it last has most of its files, and the thread's home.
	if i := slices.IndexFunc(candidates, func(e Executor) bool { return e.ID == custody.ExecutorID(from) && e.hasRoom() }); i > 0 {
		candidates[0], candidates[i] = candidates[i], candidates[0]
	}
	var failure error = noneRunning(w.labels())
	for _, to := range slices.DeleteFunc(candidates, func(e Executor) bool { return !e.serving() }) {
		move, err := w.plan(ctx, from, to)
		if failure = err; err == nil {
			w.pool.Count(to)
			return cmp.Or(w.pool.store.MoveWorkspace(ctx, w.tenant, move), errMoved)
		}
	}
	return failure
}

// plan finds the newest checkpoint that an executor can restore. It fails if that
// one cannot see a checkpoint that has counted, since going on there would lose it.
func (w *Workspace) plan(ctx context.Context, from *storedv1.Workspace, to Executor) (_ custody.Move, err error) {
	move := custody.Move{From: from, To: custody.NextGeneration(from)}
	move.To.ExecutorId, move.To.Placed = to.ID.String(), true
	var begun []custody.Checkpoint
	if from.GetPlaced() {
		move.To.LostGenerations = append(move.To.LostGenerations, from.GetGeneration())
		if begun, err = w.pool.store.RecoverableCheckpoints(ctx, w.tenant, from); err != nil {
			return move, err
		}
	}
	refs := make([]*executorv1.Checkpoint, len(begun))
	for i, checkpoint := range begun {
		refs[i] = checkpoint.Ref()
	}
	whole, err := w.find(ctx, to, refs...)
	if err == nil && len(whole) == 0 && from.GetBase() != nil {
		if whole, err = w.find(ctx, to, from.GetBase()); err == nil && len(whole) == 0 {
			err = blind(to)
		}
	}
	if len(whole) > 0 {
		move.To.Base = whole[len(whole)-1]
	}
	for _, checkpoint := range begun {
		if slices.ContainsFunc(whole, func(ref *executorv1.Checkpoint) bool { return ref.GetId() == checkpoint.ID.String() }) {
			move.Whole = append(move.Whole, checkpoint.ID)
		} else if checkpoint.State == custody.CheckpointStored {
			err = cmp.Or(err, blind(to))
		}
	}
	return move, err
}

func (w *Workspace) find(ctx context.Context, on Executor, refs ...*executorv1.Checkpoint) (whole []*executorv1.Checkpoint, _ error) {
	if len(refs) == 0 {
		return nil, nil
	}
	request := &executorv1.FindCheckpointsRequest{TenantId: w.tenant.String(), FamilyId: custody.FamilyID(w.record.Load()).String(), Checkpoints: refs}
	err := on.Do(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, findTimeout)
		defer cancel()
		found, err := on.RPC.FindCheckpoints(ctx, request)
		whole = found.GetWhole()
		return err
	})
	return whole, asObstacle(ctx, err, "the executor at "+on.GetAddress()+" cannot read the object store")
}

func blind(e Executor) error {
	return &obstacle{reason: fmt.Sprintf("the executor at %s does not find the workspace's checkpoint: give all executors the same --object-store", e.GetAddress())}
}

// asObstacle makes any failure of a move a reason to wait: the request that needed the move is not at fault.
func asObstacle(ctx context.Context, err error, what string) error {
	if err == nil || isObstacle(err) || ctx.Err() != nil {
		return err
	}
	return &obstacle{reason: what + ": " + status.Convert(err).Message()}
}
