package turn

import (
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

// open starts the clock, fixes the turn's model, and runs the calls that are open: an earlier owner's, or the user's own.
func (t *runner) open(ctx context.Context) (err error) {
	var (
		verdict   error
		openCalls []*spindlev1.Item
		granted   thread.Grants
	)
	err = t.Journal.Commit(func(log *thread.Log) {
		t.describe(log)
		t.startClock(log)
		if granted = log.Granted(); log.Turn.Steps > 0 {
			granted = log.Turn.StepGrants
		}
		t.storedSetup, openCalls = log.SetupSHA256, slices.Clone(log.Turn.OpenCalls)
		switch {
		case log.Turn.StopReason != "":
			verdict = errStopped
		case log.Turn.Losses > maxLosses:
			verdict = fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_INTERNAL, "the turn lost its orchestrator %d times without getting further", log.Turn.Losses)
		}
	})
	if err != nil {
		return err
	}
	if verdict != nil {
		return verdict
	}
	if t.info.Model, err = t.Sampler.Lookup(ctx, t.info.Settings.GetModelProvider(), t.info.Settings.GetModel()); err != nil {
		return err
	}
	if err := t.grant(ctx, granted); err != nil {
		return err
	}
	for _, call := range openCalls {
		t.dispatch(ctx, t.toolbox().find(call.GetToolCall()), call)
	}
	return nil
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
