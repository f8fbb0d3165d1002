package turn

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	// briefWait is how long a turn that only waits stays up. It must be short, since what it
	// waits for may be a sub-agent that needs its place among the tenant's running turns.
	briefWait = 250 * time.Millisecond
	// leastParkedWait is the shortest that is worth a checkpoint, and the sweep's delay.
	leastParkedWait = 2 * time.Second
	// overtime is how far past its time limit a turn is woken, so that it is surely found to be past it.
	overtime = time.Second
)

// A holdup is a question or a wait. Either is in the log, and so needs nobody to stay with it.
type holdup struct {
	id string
	// parkAt is when it has lasted long enough for its turn to be put down.
	parkAt time.Time
	isWait bool
}

func (c *callJournal) Wait(ctx context.Context, wait *spindlev1.Wait) (wake *thread.Wake, err error) {
	c.waits++
	if err := c.journal.Commit(func(log *thread.Log) { wait = log.BeginWait(c.callID, c.waits, c.bounded(wait, log)) }); err != nil {
		return nil, err
	}
	end := wait.GetEndTime().AsTime()
	if time.Until(end) >= leastParkedWait {
		c.heldUp.Store(&holdup{id: wait.GetId(), parkAt: time.Now().Add(min(briefWait, c.parkAfter)), isWait: true})
		defer c.heldUp.Store(nil)
	}
	ended := func(log *thread.Log) bool {
		if wake = log.Turn.Wake(wait.GetId()); wake.Began.Before(c.began) {
			c.began = wake.Began
		}
		return wake.Cause != 0
	}
	for { // It goes round again only if the clock has been set back.
		until, cancel := context.WithDeadline(ctx, end)
		err := c.journal.Await(until, ended)
		timeIsUp := until.Err() != nil && ctx.Err() == nil
		if cancel(); err == nil || !timeIsUp {
			return wake, err
		}
		if err := c.journal.Commit((*thread.Log).Expire); err != nil {
			return nil, err
		}
	}
}

// bounded cuts a wait short that would take its turn past its time limit. Nothing else would wake a parked turn to fail.
func (c *callJournal) bounded(wait *spindlev1.Wait, log *thread.Log) *spindlev1.Wait {
	counts := c.turn.TimeLimit() > 0 && (c.turn.WaitsCount || wait.GetProcess() != nil)
	if latest := time.Now().Add(c.turn.TimeLeft(log) + overtime); counts && latest.Before(wait.GetEndTime().AsTime()) {
		wait.EndTime = timestamppb.New(latest)
	}
	return wait
}
