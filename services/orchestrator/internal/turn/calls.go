package turn

import (
	"context"
	"slices"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/timing"
)

// dispatch starts one of the model's calls, or the user's.
func (t *runner) dispatch(ctx context.Context, call openCall) {
	info := t.info
	log := t.path.newCallJournal(info, call)
	t.calls.start(ctx, log, call.tool, call.item.GetToolCall(), func() (*spindlev1.Item, error) { return t.path.perform(ctx, info, call, log) })
}

// dispatchFound starts the nested calls first, so that a script which has ended meanwhile finds them running.
func (t *runner) dispatchFound(ctx context.Context, calls []openCall) {
	tools := t.toolbox(t.info.Model)
	t.nest.admit(t.info, tools)
	var own []openCall
	for _, call := range calls {
		if call.tool = tools.find(call.item.GetToolCall()); call.item.GetToolCall().GetParentCallId() != "" {
			t.nest.resume(call)
		} else {
			own = append(own, call)
		}
	}
	for _, call := range own {
		t.dispatch(ctx, call)
	}
}

// settleCalls waits for the calls that are running, and logs their results in call order.
func (t *runner) settleCalls() (failure error) {
	if t.calls.idle() {
		return nil
	}
	defer t.clock.Begin(timing.ToolBlocking)()
	for !t.calls.idle() {
		if holdups := t.calls.await(min(t.ParkAfter, briefWait), t.holdups); len(holdups) > 0 && failure == nil {
			return parkedError{holdups}
		}
		results, err := t.calls.next()
		if len(results) == 0 {
			return err
		}
		if failure == nil {
			failure = err
		}
		// The last results share the commit that must follow in any case.
		err = t.write(t.calls.idle(), func(log *thread.Log) {
			for _, result := range results {
				log.AddResult(result)
			}
		})
		if err != nil {
			return err
		}
	}
	return failure
}

// settleNested waits for the calls of scripts that the model has left running. They start no more until the next step.
func (t *runner) settleNested(ctx context.Context) error {
	t.nest.bar()
	waiting := &router{open: t.nest.open()}
	if waiting.idle() {
		return nil
	}
	defer t.clock.Begin(timing.ToolBlocking)()
	for ; !waiting.idle(); waiting.open = waiting.open[1:] {
		if holdups := waiting.await(min(t.ParkAfter, briefWait), func() []string { return onlyHeldUp(waiting.open) }); len(holdups) > 0 {
			return parkedError{holdups}
		}
	}
	return context.Cause(ctx)
}

// holdups returns what the turn could be parked for. Nothing would wake it for a script's next call, so it stays up through a wait beside one.
func (t *runner) holdups() []string {
	if t.nest.expected.Load() > 0 && slices.ContainsFunc(t.calls.open, (*routedCall).waiting) {
		return nil
	}
	return onlyHeldUp(slices.Concat(t.calls.open, t.nest.open()))
}
