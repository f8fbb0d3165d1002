package placement

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/share"
)

const (
	firstRetryDelay = 5 * time.Millisecond
	maxRetryDelay   = 500 * time.Millisecond
	// lineRetryDelay is short because a slot that is free for that long is wasted.
	lineRetryDelay = 25 * time.Millisecond
	// hiccup is how long an executor may be out of reach before anyone is told.
	hiccup = time.Second
	// slowHead is how long an attempt keeps the head of its line, so that one slow restore does not hold up all.
	slowHead = 250 * time.Millisecond
	// slowAttempts is how many attempts use up a wait, however long each took to fail. One alone
	// must not, since it may be a long command whose connection broke.
	slowAttempts = 4
)

// An obstacle is a reason to wait and try again.
type obstacle struct {
	reason string
	// line, if set, names the line of those that wait for the same slots.
	line string
}

func (o *obstacle) Error() string { return o.reason }

func isObstacle(err error) bool {
	_, is := errors.AsType[*obstacle](err)
	return is
}

// Do makes one attempt at a request, and abandons it if the executor is lost meanwhile.
func (e Executor) Do(ctx context.Context, try func(context.Context) error) error {
	attempt, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.Life, cancel)()
	switch err := try(attempt); {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case status.Code(err) == codes.Unavailable:
		return &obstacle{reason: fmt.Sprintf("the executor at %s is unavailable: %s", e.GetAddress(), status.Convert(err).Message())}
	case status.Code(err) == codes.Canceled && attempt.Err() != nil:
		return &obstacle{reason: fmt.Sprintf("the executor at %s has gone", e.GetAddress())}
	default:
		return err
	}
}

// ErrGaveUp reports that a request has waited for as long as it may.
var ErrGaveUp = errors.New("no executor answered")

// gaveUpError is ErrGaveUp, and the *fault.Turn that says why.
type gaveUpError struct{ error }

func (e gaveUpError) Unwrap() []error { return []error{ErrGaveUp, e.error} }

// A Wait says how a request waits for an executor.
type Wait struct {
	Limit time.Duration
	// Party decides its place in a line for slots.
	Party share.Party
	// Report, if set, is told the reason when a wait begins, and no reason when it is over.
	Report func(reason string)
}

// A waiter is one request's wait. It is not safe for concurrent use.
type waiter struct {
	Wait
	pool *Pool
	// waited has the pauses, and of each attempt no more than its share.
	waited, unreported time.Duration
	reported           bool
	// leaveLine is set while it is at the head of a line.
	leaveLine func()
	// joined is when it first stood in one.
	joined time.Time
}

// persist repeats an attempt for as long as it meets obstacles.
func (w *waiter) persist(ctx context.Context, try func() error) error {
	defer w.over()
	for delay := firstRetryDelay; ; delay = min(2*delay, maxRetryDelay) {
		changed, tried := w.pool.roster.Changed(), time.Now()
		err := w.attempt(try)
		blocked, is := errors.AsType[*obstacle](err)
		if !is {
			return err
		}
		if blocked.line != "" || w.unreported >= hiccup {
			w.report(blocked.reason)
		}
		began := time.Now()
		w.waited += min(began.Sub(tried), w.Limit/slowAttempts)
		limited, cancel := context.WithTimeout(ctx, w.Limit-w.waited)
		w.pause(limited, blocked, delay, changed)
		cancel()
		w.waited, w.unreported = w.waited+time.Since(began), w.unreported+time.Since(began)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if w.waited >= w.Limit {
			return gaveUpError{fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_EXECUTOR_UNAVAILABLE, "gave up after %s: %s", w.Limit, blocked.reason)}
		}
	}
}

func (w *waiter) attempt(try func() error) error {
	if w.leaveLine == nil {
		return try()
	}
	slow := time.AfterFunc(slowHead, w.leaveLine)
	defer func() {
		if !slow.Stop() {
			w.stepOut()
		}
	}()
	return try()
}

func (w *waiter) pause(ctx context.Context, blocked *obstacle, delay time.Duration, changed <-chan struct{}) {
	switch {
	case blocked.line == "":
		w.stepOut()
	case w.leaveLine == nil:
		w.queue(ctx, blocked.line)
		return
	default:
		delay = lineRetryDelay
	}
	select {
	case <-time.After(delay):
	case <-changed:
	case <-ctx.Done():
	}
}

func (w *waiter) report(reason string) {
	if w.Report != nil && !w.reported {
		w.reported = true
		w.pool.waiting.Add(1)
		w.Report(reason)
	}
}

// over ends the wait, though the request may go on.
func (w *waiter) over() {
	w.stepOut()
	if w.unreported = 0; w.reported {
		w.reported = false
		w.pool.waiting.Add(-1)
		w.Report("")
	}
}

func (w *waiter) stepOut() {
	if w.leaveLine != nil {
		w.leaveLine()
		w.leaveLine = nil
	}
}

// slots is the pool in which running turns are counted, so that a tenant with many stands behind one with few.
const slots = "executors"

// Occupy counts a turn as having a slot, until it calls release.
func (p *Pool) Occupy(party share.Party) (release func()) {
	return p.shares.Hold(share.Need{Party: party, Pool: slots})
}

// queue waits to reach the head of a line, which all nodes share, or for ctx to end.
func (w *waiter) queue(ctx context.Context, line string) {
	if w.joined.IsZero() {
		w.joined = time.Now()
	}
	head := share.Need{Party: w.Party, Pool: slots + "/" + line, Capacity: 1, Since: w.joined, Gauge: slots}
	w.leaveLine, _ = w.pool.shares.Acquire(ctx, head, func() {}) // The caller looks at ctx.
}

func (p *Pool) hasLine(line string) bool { return p.shares.Contended(slots + "/" + line) }
