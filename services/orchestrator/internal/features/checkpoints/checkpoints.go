// Package checkpoints keeps a turn's managed workspaces safe from the loss of their
// executor, and tells the model what a move has cost. The checkpoint at a turn's end is taken with its diff.
package checkpoints

import (
	"context"
	"slices"
	"sync"
	"time"

	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// A History has what a thread has done and saved, further back than its session remembers.
type History interface {
	// LastStoredCheckpoint returns a thread's newest of one generation of a workspace, or a zero one.
	LastStoredCheckpoint(ctx context.Context, key thread.Key, workspace *storedv1.Workspace, generation int64) (custody.Checkpoint, error)
	Scan(ctx context.Context, key thread.Key, after, through int64, see func(*spindlev1.Event)) error
}

type keeper struct {
	store    History
	interval time.Duration
}

// lastTakenKey notes when a turn last began its checkpoints.
type lastTakenKey struct{}

// Extension checkpoints a long turn before the first step of each interval. It must come
// after whatever else uses an executor when a turn ends, since that may find one lost.
func Extension(log History, interval time.Duration) extension.Extension {
	k := keeper{store: log, interval: interval}
	return func(registry *extension.Registry) {
		registry.BeforeStep = append(registry.BeforeStep, k.beforeStep)
		registry.Background = append(registry.Background, vacate)
		registry.Parking = append(registry.Parking, park)
		registry.TurnEnding = append(registry.TurnEnding, k.beforeEnd)
	}
}

func managed(turn *extension.Turn) sandbox.Set {
	return slices.DeleteFunc(slices.Clone(turn.Sandboxes), func(in sandbox.Sandbox) bool { return !in.Workspace().Environment().Managed() })
}

func (k keeper) beforeStep(ctx context.Context, turn *extension.Turn) error {
	last, _ := turn.Notes.LoadOrStore(lastTakenKey{}, turn.Started)
	due := time.Since(last.(time.Time)) >= k.interval
	if due {
		turn.Notes.Store(lastTakenKey{}, time.Now())
	}
	for _, in := range managed(turn) {
		if err := k.catchUp(ctx, turn, in, due); err != nil {
			return err
		}
	}
	return nil
}

func (k keeper) catchUp(ctx context.Context, turn *extension.Turn, in sandbox.Sandbox, checkpointDue bool) error {
	if err := in.Workspace().Refresh(ctx); err != nil {
		return err
	}
	if err := in.Hold(ctx); err != nil {
		return err
	}
	if checkpointDue {
		checkpoint, err := in.TakeCheckpoint(ctx)
		if err != nil {
			return err
		}
		turn.BeginCheckpoint(checkpoint)
	}
	return k.tell(ctx, turn, in.Workspace().Environment(), false, (*thread.Log).AddContext)
}

// beforeEnd tells of losses within the turn that had them, so that no fork of it is left unaware.
// That sends the model back to work, if its answer speaks of files that have just been lost.
func (k keeper) beforeEnd(ctx context.Context, turn *extension.Turn, ending *extension.Ending) {
	say := (*thread.Log).AddContext
	if ending.Record.GetStatus() != spindlev1.TurnStatus_TURN_STATUS_COMPLETED { // Its calls have yet to get their results.
		say = func(_ *thread.Log, message *spindlev1.ContextMessage) {
			ending.Parting = append(ending.Parting, message)
		}
	}
	for _, in := range managed(turn) {
		if ending.UsedExecutor && in.Workspace().Refresh(ctx) == nil {
			_ = k.tell(ctx, turn, in.Workspace().Environment(), true, say) // Otherwise the next turn does.
		}
	}
}

func vacate(ctx context.Context, turn *extension.Turn) {
	var watchers sync.WaitGroup
	for _, in := range managed(turn) {
		watchers.Go(func() { in.Workspace().Vacate(ctx) })
	}
	watchers.Wait()
}

func park(ctx context.Context, turn *extension.Turn) {
	for _, in := range turn.Sandboxes {
		checkpoint, _ := in.Park(ctx) // The checkpoint then comes to nothing, and the slot runs out by itself.
		turn.BeginCheckpoint(checkpoint)
	}
}
