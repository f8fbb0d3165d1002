package turn

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// A nest runs the calls that scripts make. It implements extension.Nest, and is safe for concurrent use.
type nest struct {
	path *callPath
	// work is the turn's, which its calls have as their own.
	work context.Context
	// expected counts the scripts that may make more calls.
	expected atomic.Int32

	mu sync.Mutex
	// info is nil while no call may start. Then `admitted` is closed once one may.
	info     *extension.Turn
	tools    toolbox
	admitted chan struct{}
	lanes    map[string]*lane
}

// A lane has one parent's calls.
type lane struct {
	// These two need the nest's mu.
	calls  router
	closed bool

	ctx   context.Context
	abort context.CancelCauseFunc
	// order keeps a result in the log before the calls that it has led to. It comes before the nest's mu.
	order sync.Mutex
}

func newNest(work context.Context, path *callPath) *nest {
	return &nest{path: path, work: work, admitted: make(chan struct{}), lanes: map[string]*lane{}}
}

// admit lets calls start, with a step's view and tools.
func (n *nest) admit(info *extension.Turn, tools toolbox) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.info == nil {
		close(n.admitted)
	}
	n.info, n.tools = info, tools
}

// bar holds new calls back until the next admit.
func (n *nest) bar() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.info != nil {
		n.info, n.admitted = nil, make(chan struct{})
	}
}

func (n *nest) lane(parentID string) *lane {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.lanes[parentID] == nil {
		l := &lane{}
		l.ctx, l.abort = context.WithCancelCause(n.work)
		n.lanes[parentID] = l
	}
	return n.lanes[parentID]
}

func (n *nest) Start(ctx context.Context, calls ...*spindlev1.ToolCall) (over []*spindlev1.ToolCall, err error) {
	for len(calls) > 0 {
		var admitted <-chan struct{}
		if over, admitted, err = n.tryStart(n.lane(calls[0].GetParentCallId()), calls); admitted == nil {
			break
		}
		select {
		case <-admitted:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return over, err
}

// tryStart returns a channel to wait on if calls are held back.
func (n *nest) tryStart(l *lane, calls []*spindlev1.ToolCall) (over []*spindlev1.ToolCall, admitted <-chan struct{}, _ error) {
	l.order.Lock()
	defer l.order.Unlock()
	n.mu.Lock()
	defer n.mu.Unlock()
	if l.closed || n.work.Err() != nil {
		return nil, nil, context.Cause(n.work)
	} else if n.info == nil {
		return nil, n.admitted, nil
	}
	var begun []openCall
	err := n.path.journal.Commit(func(log *thread.Log) {
		for _, call := range calls {
			if logged, open := log.FindNested(call); !logged {
				next := openCall{item: &spindlev1.Item{Kind: &spindlev1.Item_ToolCall{ToolCall: call}}}
				next.tool, next.address = n.path.address(n.tools, call)
				log.AddItem(next.item)
				begun = append(begun, next)
			} else if !open {
				over = append(over, call)
			}
		}
	})
	if err != nil {
		return nil, nil, err
	}
	for _, call := range begun {
		n.run(l, call)
	}
	return over, nil, nil
}

// resume starts a call that an earlier owner has logged.
func (n *nest) resume(call openCall) {
	l := n.lane(call.item.GetToolCall().GetParentCallId())
	n.mu.Lock()
	defer n.mu.Unlock()
	n.run(l, call)
}

// run needs mu. The call's result is handed over before it is logged: so one that is
// in the log has reached its script, and any other is found again by the next owner.
func (n *nest) run(l *lane, call openCall) {
	info := n.info
	log := n.path.newCallJournal(info, call)
	l.calls.open = slices.DeleteFunc(l.calls.open, (*routedCall).logged)
	l.calls.start(l.ctx, log, call.tool, call.item.GetToolCall(), func() (*spindlev1.Item, error) {
		result, err := n.path.perform(l.ctx, info, call, log)
		if result != nil {
			l.order.Lock()
			defer l.order.Unlock()
			for _, hand := range n.path.hooks.NestedEnded {
				hand(n.work, info, call.item.GetToolCall(), result.GetToolResult())
			}
			if n.work.Err() != nil {
				return result, err
			}
			err = cmp.Or(n.path.journal.Commit(func(log *thread.Log) { log.AddResult(result) }), err)
		}
		if err != nil && !errors.Is(err, errAborted) {
			info.Fail(err)
		}
		return nil, err
	})
}

// logged reports whether a nested call is done with.
func (c *routedCall) logged() bool { return c.finished() && c.result == nil && c.err == nil }

// open returns the calls that are not done with, each lane's in order.
func (n *nest) open() (calls []*routedCall) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range n.lanes {
		calls = append(calls, l.calls.open...)
	}
	return slices.DeleteFunc(calls, (*routedCall).logged)
}

func (n *nest) Expect() (done func()) {
	n.expected.Add(1)
	return func() { n.expected.Add(-1) }
}

func (n *nest) AwaitAnswers(ctx context.Context, parentID string) (waited bool, _ error) {
	err := n.path.journal.Await(ctx, func(log *thread.Log) bool {
		asking := slices.ContainsFunc(log.OpenNested(parentID), func(call *spindlev1.Item) bool { return log.IsAsking(call.GetId()) })
		waited = waited || asking
		return !asking
	})
	return waited, err
}

func (n *nest) Close(ctx context.Context, parentID string, abort bool) error {
	l := n.lane(parentID)
	n.mu.Lock()
	l.closed = true
	n.mu.Unlock()
	if abort {
		l.abort(errAborted)
	}
	l.calls.running.Wait()
	l.abort(nil)
	var abandoned []*spindlev1.Item
	var effects []string
	err := n.path.journal.Read(func(log *thread.Log) {
		abandoned = log.OpenNested(parentID)
		for _, call := range abandoned {
			effects = append(effects, log.Turn.Dispatched(call)...)
		}
	})
	if err = cmp.Or(err, context.Cause(ctx)); err == nil && len(effects) > 0 {
		err = n.path.executor.Cancel(ctx, effects)
	}
	if err != nil {
		return err
	}
	n.mu.Lock()
	l.calls.open = nil
	n.mu.Unlock()
	return n.path.journal.Stage(func(log *thread.Log) {
		for _, call := range abandoned {
			log.AddResult(abortedItem(call, log.Turn.HeldBack(call.GetId())))
		}
	})
}

// drain waits for all calls, whose context must have ended unless they are settled, and returns those that are not done with.
func (n *nest) drain() []*routedCall {
	n.bar()
	calls := n.open()
	for _, call := range calls {
		<-call.done
	}
	return slices.DeleteFunc(calls, (*routedCall).logged)
}
