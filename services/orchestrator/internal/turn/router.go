package turn

import (
	"cmp"
	"context"
	"sync"
	"time"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
)

const maxParallelCalls = 16

// A router runs the model's calls, or one script's, side by side where their tools
// allow, and gives their results back in call order. It is not safe for concurrent use.
type router struct {
	// open holds the calls whose results have not been taken, in order.
	open []*routedCall
	// barrier is the newest call that must run alone.
	barrier *routedCall
	running sync.WaitGroup
}

type routedCall struct {
	*callJournal
	// nests is as on its tool.
	nests bool
	done  chan struct{}
	// These are set before done is closed. A call that was abandoned has an error and no result.
	result *spindlev1.Item
	err    error
}

func (r *router) start(ctx context.Context, log *callJournal, tool extension.Tool, made *spindlev1.ToolCall, run func() (*spindlev1.Item, error)) {
	call := &routedCall{callJournal: log, nests: tool.Nests, done: make(chan struct{})}
	parallel := tool.Parallel != nil && tool.Parallel(made)
	waitsFor := r.predecessors(parallel)
	if !parallel {
		r.barrier = call
	}
	r.open = append(r.open, call)
	r.running.Go(func() {
		defer close(call.done)
		for _, earlier := range waitsFor {
			<-earlier.done
		}
		if call.err = context.Cause(ctx); call.err == nil {
			call.started.Store(true)
			call.result, call.err = run()
		}
	})
}

func (r *router) predecessors(parallel bool) (calls []*routedCall) {
	if r.barrier != nil {
		calls = append(calls, r.barrier)
	}
	// Each call waits for the one that many places before it, so the last few stand for all.
	recent := r.open[max(0, len(r.open)-maxParallelCalls):]
	if !parallel {
		return append(calls, recent...)
	}
	if len(recent) == maxParallelCalls {
		return append(calls, recent[0])
	}
	return calls
}

func (r *router) idle() bool { return len(r.open) == 0 }

// await waits for the oldest open call to finish, unless at some multiple
// of an interval it finds holdups for which to park. It then returns their ids.
func (r *router) await(interval time.Duration, find func() []string) (holdups []string) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for len(holdups) == 0 {
		select {
		case <-r.open[0].done:
			return nil
		case <-ticker.C:
			holdups = find()
		}
	}
	return holdups
}

// onlyHeldUp returns the holdups' ids if all the calls are held up, and have been for long enough.
func onlyHeldUp(calls []*routedCall) (holdups []string) {
	for _, call := range calls {
		if held := call.heldUp.Load(); held != nil && !time.Now().Before(held.parkAt) {
			holdups = append(holdups, held.id)
		} else if call.started.Load() && !call.finished() && !call.nests {
			return nil
		}
	}
	return holdups
}

// next waits for the oldest open call, and takes its result and those that are
// ready behind it, with the first of their errors. It takes none from a call that was abandoned.
func (r *router) next() (results []*spindlev1.Item, err error) {
	<-r.open[0].done
	for len(r.open) > 0 && r.open[0].finished() {
		call := r.open[0]
		if call.result == nil {
			if len(results) == 0 {
				err = call.err
			}
			break
		}
		results, err, r.open = append(results, call.result), cmp.Or(err, call.err), r.open[1:]
	}
	return results, err
}

func (c *routedCall) waiting() bool {
	held := c.heldUp.Load()
	return held != nil && held.isWait
}

func (c *routedCall) finished() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// drain waits for all calls, whose context must have ended, and takes them.
func (r *router) drain() (calls []*routedCall) {
	r.running.Wait()
	calls, r.open = r.open, nil
	return calls
}
