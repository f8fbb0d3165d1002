package chaos_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/e2e/chaos/script"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	laneCount = 6
	// firstAttempt is how long a call first waits for one orchestrator before it tries the other.
	firstAttempt = 2 * time.Second
)

var toolModes = [2]spindlev1.ToolMode{spindlev1.ToolMode_TOOL_MODE_DIRECT, spindlev1.ToolMode_TOOL_MODE_CODE_MODE_ONLY}

// A load is several users, called lanes, each of which always has a turn running.
type load struct {
	cluster   *cluster
	witness   *witness
	workspace []byte
	lanes     []*lane
	tasks     atomic.Int64
	// threads has each *thread by its id.
	threads   sync.Map
	finishing atomic.Bool
	// working counts the goroutines.
	working    atomic.Int64
	goroutines sync.WaitGroup
}

type lane struct {
	*load
	dice *rand.Rand
	own  []*thread
	// toolMode is that of its threads.
	toolMode spindlev1.ToolMode

	mu sync.Mutex
	// steps has when the lane learnt of each completed step.
	steps []time.Time
}

func startLoad(tb testing.TB, c *cluster, w *witness, seed uint64) *load {
	tb.Helper()
	workspace, err := script.Workspace()
	must(tb, err)
	l := &load{cluster: c, witness: w, workspace: workspace}
	tb.Cleanup(l.goroutines.Wait)
	for i := range uint64(laneCount) {
		user := &lane{load: l, dice: newDice(^seed, i), toolMode: toolModes[i%2]}
		l.lanes = append(l.lanes, user)
		l.spawn(func() {
			for ctx := tb.Context(); ctx.Err() == nil && !l.finishing.Load(); {
				user.visit(ctx)
			}
		})
	}
	must(tb, l.awaitProgress(tb.Context()))
	return l
}

// spawn starts work that finish waits for.
func (l *load) spawn(work func()) {
	l.working.Add(1)
	l.goroutines.Go(func() {
		defer l.working.Add(-1)
		work()
	})
}

// awaitProgress returns once each lane has completed two more steps, and so the tool calls between them.
func (l *load) awaitProgress(ctx context.Context) error {
	since := time.Now()
	return eventually(ctx, func(context.Context) error {
		for i, lane := range l.lanes {
			if steps := lane.stepTimes(); len(steps) < 2 || steps[len(steps)-2].Before(since) {
				return fmt.Errorf("lane %d makes no progress", i)
			}
		}
		return nil
	})
}

// finish returns once all turns have ended, and all followers have seen that.
func (l *load) finish(ctx context.Context) error {
	l.finishing.Store(true)
	return eventually(ctx, func(context.Context) error {
		if n := l.working.Load(); n > 0 {
			return fmt.Errorf("%d lanes or followers do not finish", n)
		}
		return nil
	})
}

// visit runs a few turns on a new thread, or on one that has lain idle through some faults.
func (l *lane) visit(ctx context.Context) {
	var t *thread
	if len(l.own) > 0 && l.dice.IntN(3) == 0 {
		t = l.own[l.dice.IntN(len(l.own))]
		l.submit(ctx, t, spindlev1.IfBusy_IF_BUSY_STEER)
	} else if t = l.create(ctx); t == nil {
		return
	}
	t.follow(ctx, l, func() {
		for range 2 {
			for range l.dice.IntN(3) {
				pause(ctx, time.Duration(l.dice.Int64N(int64(time.Second))))
				l.submit(ctx, t, []spindlev1.IfBusy{spindlev1.IfBusy_IF_BUSY_STEER, spindlev1.IfBusy_IF_BUSY_QUEUE}[l.dice.IntN(2)])
			}
			t.awaitTurns(ctx)
		}
	})
}

// create returns nil if ctx ends.
func (l *lane) create(ctx context.Context) (t *thread) {
	task := script.Task(l.tasks.Add(1))
	upload := &spindlev1.EnvironmentSpec{Source: &spindlev1.EnvironmentSpec_Upload{Upload: &spindlev1.UploadSource{Archive: l.workspace}}}
	request := &spindlev1.CreateThreadRequest{
		IdempotencyKey: task, Input: &spindlev1.Input{Text: task}, Settings: l.witness.settings(),
		Environments: []*spindlev1.EnvironmentChoice{{Choice: &spindlev1.EnvironmentChoice_Create{Create: upload}}},
	}
	request.Settings.ToolMode = l.toolMode
	l.send(ctx, "create a thread with "+task, func(ctx context.Context, api *client.Client) error {
		created, err := api.Threads.CreateThread(ctx, request)
		if err != nil {
			return err
		}
		if t == nil {
			t = newThread(created.GetThread().GetId())
			l.own = append(l.own, t)
			l.threads.Store(t.id, t)
		}
		t.acknowledge(task, created.GetRouting())
		return nil
	})
	return t
}

func (l *lane) submit(ctx context.Context, t *thread, ifBusy spindlev1.IfBusy) {
	task := script.Task(l.tasks.Add(1))
	request := &spindlev1.SubmitInputRequest{ThreadId: t.id, IdempotencyKey: task, Input: &spindlev1.Input{Text: task}, IfBusy: ifBusy}
	l.send(ctx, "submit "+task+" to "+t.id, func(ctx context.Context, api *client.Client) error {
		routing, err := api.Threads.SubmitInput(ctx, request)
		if err == nil {
			t.acknowledge(task, routing)
		}
		return err
	})
}

// send makes a call at each orchestrator in turn until one answers it. Now and then it does
// so twice, as a client does that has missed the answer.
func (l *lane) send(ctx context.Context, what string, call func(context.Context, *client.Client) error) {
	at, answers, patience := l.dice.IntN(replicas), 1+l.dice.IntN(5)/4, firstAttempt
	for ; answers > 0 && ctx.Err() == nil; at = (at + 1) % replicas {
		attempt, cancel := context.WithTimeout(ctx, patience)
		err := call(attempt, l.cluster.apis[at])
		cancel()
		switch {
		case err == nil:
			answers--
		case status.Code(err) == codes.DeadlineExceeded:
			patience += firstAttempt / 2
		default:
			l.sitOut(ctx, what, err)
		}
	}
}

// sitOut pauses after a failure. Only UNAVAILABLE tells a client to try again, so any other is a fault.
func (l *lane) sitOut(ctx context.Context, what string, err error) {
	delay := 50 * time.Millisecond
	if ctx.Err() == nil && status.Code(err) != codes.Unavailable {
		l.cluster.complain(fmt.Errorf("%s: %s: %w", time.Now().Format(time.StampMilli), what, err))
		delay = time.Second
	}
	pause(ctx, delay)
}

func (l *lane) noteStep() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.steps = append(l.steps, time.Now())
}

func (l *lane) stepTimes() []time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.steps)
}
