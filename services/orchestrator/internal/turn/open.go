package turn

import (
	"cmp"
	"context"
	"sync"
	"time"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/timing"
)

// An opening is how a turn stood when this owner took it up.
type opening struct {
	resumed, stopped, queued bool
	losses                   int
	steps                    int32
	need                     thread.Need
	granted                  thread.Grants
	// calls are an earlier owner's, or the user's own command.
	calls []openCall
}

// takeUp reads all that open needs from the log, and starts a new turn's clock.
func (t *runner) takeUp(log *thread.Log) opening {
	turn := log.Turn
	found := opening{
		resumed: log.TurnBegan.IsZero(), stopped: turn.StopReason != "", queued: log.IsQueued(), losses: turn.LossesOnResuming(),
		steps: turn.Steps, need: turn.Need(), granted: log.Granted(),
	}
	if turn.Steps > 0 {
		found.granted = turn.StepGrants
	}
	for _, call := range turn.OpenCalls {
		found.calls = append(found.calls, openCall{item: call, address: log.AddressOf(call.GetId()), inherited: found.resumed})
	}
	t.storedSetup, t.files, t.configuration = log.SetupSHA256, log.Files, t.configurationIn(log)
	t.info = &extension.Turn{
		Thread: t.Thread, Journal: t.Journal, ID: turn.ID(), Started: turn.Record.GetStartTime().AsTime(),
		Settings: turn.Record.GetSettings(), OutputSchema: turn.OutputSchema, Notes: &sync.Map{}, EarlierModel: log.Model,
	}
	t.info.AgentName, t.info.Sandboxes = turn.Agent.GetName(), t.sandboxes()
	t.info.HasGoal, t.info.Farewell = log.Goal() != nil, log.Farewell()
	t.info.UnderWay = found.resumed && t.configuration.inherited && !turn.Timing.Parked && !found.queued
	t.room.estimate = log.Projection.ContextUse(0)
	if !found.resumed {
		t.clock.Start(log.TurnBegan, profileSoFar(turn))
	}
	return found
}

// open fixes the turn's model and permissions, gets it its executors, and runs the calls that are open.
// A new turn's start may not be committed yet, so until it has used the journal it only looks.
func (t *runner) open(ctx context.Context, found opening) (err error) {
	if err := t.begin(ctx, found); err != nil {
		return err
	}
	enter := func(ctx context.Context) error { return t.enter(ctx, found.queued) }
	for _, prepare := range []func(context.Context) error{t.configure, enter, t.addProject, t.chooseModel} {
		if err := prepare(ctx); err != nil {
			return err
		}
	}
	t.resumeFallback(ctx, found.steps)
	if err := t.hold(ctx, found); err != nil {
		return err
	}
	if len(found.calls) > 0 && !t.configuration.inherited {
		if err := t.recordConfiguration(nil); err != nil {
			return err
		}
	}
	if len(found.calls) > 0 {
		t.startBackground()
		t.dispatchFound(ctx, found.calls)
	}
	if !found.resumed && found.need == thread.NeedsStep {
		_, err = t.render(ctx) // What fragments read once a turn, they read during that commit.
	}
	return err
}

// begin logs a turn's resumption, once it may go on, and returns the error that ends it at once, if there is one.
func (t *runner) begin(ctx context.Context, found opening) (verdict error) {
	if found.stopped {
		verdict = errStopped
	} else if found.resumed {
		t.acquit, verdict = t.Trials.admit(ctx, found.losses)
	}
	if !found.resumed && len(found.calls) == 0 {
		return verdict
	}
	err := t.Journal.Commit(func(log *thread.Log) {
		if found.resumed {
			t.resume(log)
		}
	})
	return cmp.Or(err, verdict)
}

func (t *runner) hold(ctx context.Context, found opening) error {
	if found.need != thread.NeedsCompaction {
		for _, in := range t.info.Sandboxes {
			if err := in.Hold(ctx); err != nil {
				return err
			}
		}
	}
	if err := t.grant(ctx, found.granted); err != nil || found.steps > 0 || found.need == thread.NeedsCompaction {
		return err
	}
	return t.runHooks(ctx, t.Extensions.BeforeTurn)
}

func profileSoFar(turn *thread.Turn) *spindlev1.Profile {
	queueWait := turn.Record.GetStartTime().AsTime().Sub(turn.Record.GetCreateTime().AsTime())
	return cmp.Or(turn.Timing.Profile, &spindlev1.Profile{QueueWaitMs: queueWait.Milliseconds()})
}

// resume starts the clock where the last owner left it.
func (t *runner) resume(log *thread.Log) {
	last, now, worked, phase := log.Turn.Timing, time.Now(), time.Duration(0), timing.Sampling
	switch {
	case last.Parked: // Its calls were waiting all along.
		worked = max(0, now.Sub(last.Time))
	case !last.Suspended && t.LastOwnerSeen.After(last.Time): // The last owner worked on until it was last seen.
		worked = t.LastOwnerSeen.Sub(last.Time)
	}
	if len(log.Turn.OpenCalls) > 0 {
		phase = timing.ToolBlocking
	}
	soFar := timing.Handover(profileSoFar(log.Turn), phase, worked, max(0, now.Sub(last.Time)-worked))
	if last.BeforeRequest {
		soFar.SamplingRequestCount++
	}
	t.clock.Start(now, soFar)
	log.Add(&spindlev1.Event{Kind: &spindlev1.Event_TurnResumed{TurnResumed: &spindlev1.TurnResumed{Profile: soFar}}})
	log.HandOverWaits()
}
