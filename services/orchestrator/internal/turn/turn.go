// Package turn runs one turn: steps of sampling and tool calls until the model
// has its answer. What to do next is always read from the thread's state, so a
// turn found in the log goes on by the same code as one that has just started.
package turn

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/model"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/timing"
)

var (
	errStopped = errors.New("the turn was stopped")
	errAborted = errors.New("aborted")
)

// A Journal is a turn's access to its thread.
type Journal interface {
	extension.Journal
	// Await returns once a condition holds, which it tests now and after each commit.
	Await(ctx context.Context, holds func(*thread.Log) bool) error
	// Deltas shows transient events to followers.
	Deltas(events ...*spindlev1.Event)
}

// A Sampler calls models.
type Sampler interface {
	Lookup(ctx context.Context, provider, model string) (*samplerv1.Model, error)
	Recall(ctx context.Context, name *spindlev1.ModelName) (*samplerv1.Model, error)
	Sample(ctx context.Context, request model.Request, handle func([]*samplerv1.SampleEvent) error) error
	Prewarm(ctx context.Context, request model.Request)
}

// Config is all that a turn works with.
type Config struct {
	Journal    Journal
	Sampler    Sampler
	Extensions *extension.Registry
	Settings   *settings.Resolver
	Thread     extension.Thread
	// LastOwnerSeen is the last sign of life of the thread's previous owner, if that was lost.
	LastOwnerSeen time.Time
	// ParkAfter is how long the turn stays up while it only waits for people.
	ParkAfter time.Duration
	Trials    Trials
	Tracer    trace.Tracer
	Logger    *slog.Logger
}

// A Running is a handle on a turn's goroutine.
type Running struct {
	halt context.CancelCauseFunc
	// Done gets nil once the turn has ended or been suspended. After an error,
	// the turn is still open in the log, and this owner cannot go on with it.
	Done <-chan error
}

// Stop ends the turn as interrupted. The log must already say that it was asked to.
func (r *Running) Stop() { r.halt(errStopped) }

// Suspend leaves the turn, and its commands, for another owner to continue.
func (r *Running) Suspend() { r.halt(errSuspended) }

// A runner is a turn under one owner. Only the turn's goroutine uses it.
type runner struct {
	Config
	// info is the view that hooks are given. Once they may have kept it, it is replaced and not changed.
	info  *extension.Turn
	clock *timing.Clock

	// calls are the model's and nest has its scripts'. All take the same path.
	path  *callPath
	calls router
	nest  *nest

	// These are given back when it ends. acquit ends its trial, exits undo its gates, and pass is its next request's.
	background        sync.WaitGroup
	backgroundStarted sync.Once
	acquit            func()
	exits             []func()
	pass              extension.Pass

	// pending are the inputs that the next step delivers, and files the attachments that its sandboxes should have.
	pending []*spindlev1.InputAccepted
	files   []*spindlev1.Attachment

	// The rest is what its steps have learnt.
	configuration configuration
	room          room
	// down has the models that have had an outage, as "provider/name".
	down map[string]bool
	// storedSetup names the setup that the thread's blobs got last, and lastSetup is that of this turn's last step.
	storedSetup string
	lastSetup   *samplerv1.Setup
	// vetted holds, by environment, the grants whose paths the executor has been asked about.
	vetted map[string]vettedGrant
}

// Start runs the log's running turn, and does not keep the log. Ending ctx drops the turn where it is.
func Start(ctx context.Context, config Config, log *thread.Log) *Running {
	ctx, span := config.startTrace(ctx, log.Turn)
	work, halt := context.WithCancelCause(ctx)
	done := make(chan error, 1)
	t := &runner{Config: config, clock: timing.New(time.Now), path: newCallPath(config), acquit: func() {}, down: map[string]bool{}, vetted: map[string]vettedGrant{}}
	found := t.takeUp(log)
	t.nest = newNest(work, t.path)
	t.info.Fail, t.info.Nest = halt, t.nest
	t.info.Go = func(task func(context.Context)) {
		t.background.Go(func() {
			if err := guard(t.Logger, func() error { task(work); return nil }); err != nil {
				halt(err)
			}
		})
	}
	go func() {
		outcome := guard(t.Logger, func() error { return t.open(work, found) })
		err := guard(t.Logger, func() error { return t.run(ctx, work, halt, outcome) })
		halt(err)
		t.acquit()
		t.calls.drain()
		t.nest.drain()
		t.background.Wait()
		t.leave()
		span.End()
		done <- err
	}()
	return &Running{halt: halt, Done: done}
}

// run does the turn's work under `work`, unless it has an outcome already, and winds it up under ctx. It goes round
// again only if a turn that was about to complete is steered or stopped.
func (t *runner) run(ctx, work context.Context, halt context.CancelCauseFunc, outcome error) error {
	for {
		if outcome == nil {
			outcome = guard(t.Logger, func() error { return t.loop(work) })
		}
		if outcome != nil && work.Err() != nil {
			outcome = context.Cause(work) // Whatever failed may have done so only because of that.
		}
		if outcome != nil {
			halt(outcome) // Calls that are still running are abandoned.
		}
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(outcome, fault.ErrFenced):
			return outcome
		case errors.Is(outcome, errSuspended):
			return t.suspend(ctx, outcome)
		}
		if ended, err := t.end(ctx, work, outcome); ended || err != nil {
			return err
		}
	}
}

// loop takes steps until the model has nothing more to do and its answer stands.
func (t *runner) loop(ctx context.Context) error {
	for {
		if err := t.settleCalls(); err != nil {
			return err
		}
		need, err := t.next(ctx)
		switch {
		case err != nil || need == thread.NeedsNothing:
			return err
		case need == thread.NeedsCompaction:
			err = t.compact(ctx, t.compactionFor(reasonUserRequested))
		default:
			err = t.step(ctx)
		}
		if err == nil {
			t.acquit()
		} else if !errors.Is(err, errStepGivenUp) {
			return err
		}
	}
}

// guard makes a panic an error. A turn works on what models and sandboxes make, and one thread's input must not end the others.
func guard(logger *slog.Logger, work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			logger.Error("a turn panicked", "cause", cause, "stack", string(debug.Stack()))
			err = errors.New("it failed by a fault of Spindle's own")
		}
	}()
	return work()
}

// write commits a change, unless the loop is sure to commit again before it waits for anything.
func (t *runner) write(anotherCommitFollows bool, change func(*thread.Log)) error {
	if anotherCommitFollows {
		return t.Journal.Stage(change)
	}
	return t.Journal.Commit(change)
}
