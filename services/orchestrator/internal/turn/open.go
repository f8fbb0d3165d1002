package turn

import (
	"cmp"
	"context"
	"crypto/sha256"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/timing"
)

// maxLosses ends a turn that may be what takes its owners down.
const maxLosses = 5

// startTrace derives the trace's id from the turn's, so that all its owners add to one trace.
func startTrace(ctx context.Context, config Config, turnID string) (context.Context, trace.Span) {
	sum := sha256.Sum256([]byte(turnID))
	ctx = trace.ContextWithSpanContext(ctx, trace.SpanContext{}.WithTraceID(trace.TraceID(sum[:])))
	return config.Tracer.Start(ctx, "turn", trace.WithAttributes(
		attribute.String("spindle.tenant.id", config.Thread.Key.Tenant.String()),
		attribute.String("spindle.thread.id", config.Thread.Key.ID.String()),
		attribute.String("spindle.turn.id", turnID),
	))
}

// An opening is how a turn stood when this owner took it up.
type opening struct {
	resumed bool
	// verdict, if set, ends the turn at once.
	verdict error
	need    thread.Need
	granted thread.Grants
	// calls are an earlier owner's, or the user's own command.
	calls []*spindlev1.Item
}

// takeUp starts the clock, and reads all that open needs from the log.
func (t *runner) takeUp(log *thread.Log) opening {
	turn := log.Turn
	found := opening{resumed: log.TurnBegan.IsZero(), need: turn.Need(), granted: log.Granted(), calls: slices.Clone(turn.OpenCalls)}
	if turn.Steps > 0 {
		found.granted = turn.StepGrants
	}
	t.storedSetup = log.SetupSHA256
	t.describe(log)
	t.startClock(log)
	switch {
	case turn.StopReason != "":
		found.verdict = errStopped
	case turn.Losses > maxLosses:
		found.verdict = fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_INTERNAL, "the turn lost its orchestrator %d times without getting further", turn.Losses)
	}
	return found
}

// open fixes the turn's model and permissions, and runs the calls that are open.
// A new turn's start may not be committed yet, so until it has used the journal it only looks.
func (t *runner) open(ctx context.Context, found opening) (err error) {
	if found.resumed || len(found.calls) > 0 {
		err = t.Journal.Commit(func(*thread.Log) {})
	}
	if err := cmp.Or(err, found.verdict); err != nil {
		return err
	}
	if t.info.Model, err = t.Sampler.Lookup(ctx, t.info.Settings.GetModelProvider(), t.info.Settings.GetModel()); err != nil {
		return err
	}
	if err := t.grant(ctx, found.granted); err != nil {
		return err
	}
	for _, call := range found.calls {
		t.dispatch(ctx, t.toolbox().find(call.GetToolCall()), call)
	}
	if !found.resumed && found.need == thread.NeedsStep {
		_, err = t.render(ctx) // What fragments read once a turn, they read during that commit.
	}
	return err
}

func (t *runner) describe(log *thread.Log) {
	turn := log.Turn
	t.info = &extension.Turn{
		Thread: t.Thread, ID: turn.ID(), Started: turn.Record.GetStartTime().AsTime(),
		Settings: turn.Record.GetSettings(), OutputSchema: turn.OutputSchema, Notes: &sync.Map{},
		Sandboxes: t.Thread.Executor.ForTurn(turn.ID(), turn.Record.GetSettings().GetPermissions()),
	}
}

func (t *runner) startClock(log *thread.Log) {
	record, checkpoint := log.Turn.Record, log.Turn.Checkpoint
	soFar := checkpoint.Profile
	if soFar == nil {
		soFar = &spindlev1.Profile{QueueWaitMs: record.GetStartTime().AsTime().Sub(record.GetCreateTime().AsTime()).Milliseconds()}
	}
	if !log.TurnBegan.IsZero() {
		t.clock.Start(log.TurnBegan, soFar)
		return
	}
	// The last owner worked on from the checkpoint until it was last seen.
	now, worked, phase := time.Now(), time.Duration(0), timing.Sampling
	if !checkpoint.Suspended && t.LastOwnerSeen.After(checkpoint.Time) {
		worked = t.LastOwnerSeen.Sub(checkpoint.Time)
	}
	if len(log.Turn.OpenCalls) > 0 {
		phase = timing.ToolBlocking
	}
	soFar = timing.Handover(soFar, phase, worked, max(0, now.Sub(checkpoint.Time)-worked))
	if checkpoint.BeforeRequest {
		soFar.SamplingRequestCount++
	}
	t.clock.Start(now, soFar)
	log.Add(&spindlev1.Event{Kind: &spindlev1.Event_TurnResumed{TurnResumed: &spindlev1.TurnResumed{Profile: soFar}}})
}

func (t *runner) suspend() error {
	return t.Journal.Commit(func(log *thread.Log) {
		log.Add(&spindlev1.Event{Kind: &spindlev1.Event_TurnSuspended{TurnSuspended: &spindlev1.TurnSuspended{Profile: t.clock.Complete()}}})
	})
}
