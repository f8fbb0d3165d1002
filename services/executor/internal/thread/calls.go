package thread

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/cell"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/process"
)

const (
	maxCallIDBytes = 256
	// maxOpenCalls bounds a thread's calls that are running, and maxKeptResults those not yet confirmed.
	maxOpenCalls   = 256
	maxKeptResults = 256
	maxKeptBytes   = 32 << 20
	maxSpentCalls  = 512
)

var errCancelled = fault.Cancelled.Errorf("the call was cancelled")

// A Call runs once, whoever is waiting for it.
type Call struct {
	// Preview has the start of a command's output, until the call is done.
	Preview process.Preview

	thread *thread
	// A call without a turn is never confirmed.
	id, turn, workspaceID string

	cancel context.CancelCauseFunc
	done   chan struct{}
	result proto.Message
	err    error
	size   int
	// collected means that the result has been sent, or is not wanted. It needs the thread's mu.
	collected bool
}

// Delivered tells the call that its result has been sent.
func (c *Call) Delivered() {
	c.thread.mu.Lock()
	defer c.thread.mu.Unlock()
	if c.collected = true; c.turn == "" && slices.Contains(c.thread.answered, c) {
		c.thread.drop(c)
	}
}

// Done is closed once the call has its result.
func (c *Call) Done() <-chan struct{} { return c.done }

// Await returns a call's result. If ctx ends first, the call goes on.
func Await[Result proto.Message](ctx context.Context, c *Call) (none Result, err error) {
	select {
	case <-c.done:
	case <-ctx.Done():
		return none, ctx.Err()
	}
	result, ok := c.result.(Result)
	if c.err == nil && !ok {
		return none, fault.Invalid.Errorf("call %s was made with another method", c.id)
	}
	return result, c.err
}

type spentCall struct {
	ID        string
	Cancelled bool `json:",omitempty"`
}

// work is the body of a call. Its context ends when the call is cancelled.
type work func(ctx context.Context, v *visit, preview *process.Preview) (proto.Message, error)

// threadWork is work that needs no workspace.
type threadWork func(ctx context.Context, t *thread, preview *process.Preview) (proto.Message, error)

// once is onceInThread, in the scope's workspace.
func (r *Registry) once(scope *executorv1.Scope, logged *executorv1.Call, do work) (*Call, error) {
	return r.onceInThread(scope, logged, func(ctx context.Context, t *thread, preview *process.Preview) (proto.Message, error) {
		v, err := t.visit(ctx, scope)
		if err != nil {
			return nil, err
		}
		defer v.site.Release()
		return do(ctx, v, preview)
	})
}

// onceInThread returns the call with this id, and starts it if it is new.
func (r *Registry) onceInThread(scope *executorv1.Scope, logged *executorv1.Call, do threadWork) (call *Call, err error) {
	t, err := r.inScope(scope, func(t *thread) error {
		if logged.GetIncarnation() != r.incarnation {
			return fault.Lost.Errorf("the executor has restarted since the call was logged, so its outcome is unknown")
		}
		if call = t.calls[logged.GetId()]; call != nil {
			return nil
		}
		if err := t.checkNew(logged.GetId()); err != nil {
			return err
		}
		t.hold.take(scope)
		call = t.start(scope, logged.GetId(), do)
		return nil
	})
	if err == nil {
		t.leave()
	}
	return call, err
}

func checkCallID(id string) error {
	if id == "" || len(id) > maxCallIDBytes {
		return fault.Invalid.Errorf("a call's id must have 1 to %d bytes", maxCallIDBytes)
	}
	return nil
}

// checkNew needs mu.
func (t *thread) checkNew(id string) error {
	switch i := t.spentIndex(id); {
	case i >= 0 && t.record.Spent[i].Cancelled:
		return errCancelled
	case i >= 0:
		return fault.Lost.Errorf("the call has run, and its result is no longer kept")
	case len(t.calls)-len(t.answered) >= maxOpenCalls:
		return fault.Invalid.Errorf("%d calls are running already; wait for some to end", maxOpenCalls)
	}
	return checkCallID(id)
}

// start needs mu.
func (t *thread) start(scope *executorv1.Scope, id string, do threadWork) *Call {
	ctx, cancel := context.WithCancelCause(context.Background())
	call := &Call{thread: t, id: id, turn: scope.GetTurnId(), workspaceID: scope.GetWorkspace().GetId(), cancel: cancel, done: make(chan struct{})}
	t.calls[id] = call
	t.users++
	t.registry.goroutines.Go(func() {
		defer t.leave()
		defer cancel(nil)
		call.result, call.err = do(ctx, t, &call.Preview)
		call.size = proto.Size(call.result)
		t.keep(ctx, call)
		close(call.done)
		call.Preview.Discard()
	})
	return call
}

// keep holds on to a result, at the cost of the oldest if there are too many.
// A call that could not begin leaves no trace, so that it can be sent again.
func (t *thread) keep(ctx context.Context, call *Call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if kind := fault.KindOf(call.err); kind == fault.Departed || kind == fault.Unavailable {
		if ctx.Err() == nil {
			delete(t.calls, call.id)
			return
		}
		call.err = context.Cause(ctx)
	}
	t.answered = append(t.answered, call)
	size := 0
	for _, kept := range t.answered {
		size += kept.size
	}
	for len(t.answered) > maxKeptResults || size > maxKeptBytes && len(t.answered) > 1 {
		size -= t.answered[0].size
		t.drop(t.answered[0])
	}
}

// confirm needs mu.
func (t *thread) confirm(ids []string) {
	for _, id := range ids {
		if call := t.calls[id]; slices.Contains(t.answered, call) {
			t.drop(call)
		}
	}
	t.cells.confirm(ids)
}

// drop forgets a result, but not that the call was made. It needs mu.
func (t *thread) drop(call *Call) {
	delete(t.calls, call.id)
	t.answered = slices.DeleteFunc(t.answered, func(other *Call) bool { return other == call })
	t.spend(call.id, fault.KindOf(call.err) == fault.Cancelled)
}

// dropResults needs mu.
func (t *thread) dropResults() {
	for len(t.answered) > 0 {
		t.drop(t.answered[0])
	}
}

// spend needs mu.
func (t *thread) spend(id string, cancelled bool) {
	t.record.Spent = append(t.record.Spent, spentCall{id, cancelled})
	t.record.Spent = t.record.Spent[max(len(t.record.Spent)-maxSpentCalls, 0):]
}

func (t *thread) spentIndex(id string) int {
	return slices.IndexFunc(t.record.Spent, func(spent spentCall) bool { return spent.ID == id })
}

// Cancel ends the calls that are running and the scripts that they have started, and bars those that have not arrived.
func (r *Registry) Cancel(ctx context.Context, owner *executorv1.Owner, ids []string) error {
	var (
		calls   []*Call
		scripts []*cell.Cell
	)
	t, err := r.asOwner(owner, func(t *thread) error {
		for _, id := range ids {
			for _, b := range t.boxes {
				b.servers.Abandon(id)
			}
			r.outposts.Abandon(t.key.tenant, t.key.thread, id)
			if script := t.cells.find(id); script != nil {
				scripts = append(scripts, script)
			}
			if call := t.calls[id]; call != nil {
				call.cancel(errCancelled)
				call.collected = true
				calls = append(calls, call)
			} else if checkCallID(id) == nil && t.spentIndex(id) < 0 {
				t.spend(id, true)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	defer t.leave()
	for _, script := range scripts {
		script.Terminate()
	}
	for _, call := range calls {
		select {
		case <-call.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
