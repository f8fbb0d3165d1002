package turn

import (
	"context"
	"time"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	// briefWait is how long a turn that only waits stays up. It must be short, since what it
	// waits for may be a sub-agent that needs its place among the tenant's running turns.
	briefWait = 250 * time.Millisecond
	// leastParkedWait is the shortest that is worth a checkpoint, and the sweep's delay.
	leastParkedWait = 2 * time.Second
)

// A holdup is a question or a wait. Either is in the log, and so needs nobody to stay with it.
type holdup struct {
	id string
	// parkAt is when it has lasted long enough for its turn to be put down.
	parkAt time.Time
}

func (c *callJournal) Wait(ctx context.Context, wait *spindlev1.Wait) (wake *thread.Wake, err error) {
	c.waits++
	if err := c.journal.Commit(func(log *thread.Log) { wait = log.BeginWait(c.callID, c.waits, wait) }); err != nil {
		return nil, err
	}
	end := wait.GetEndTime().AsTime()
	if time.Until(end) >= leastParkedWait {
		c.heldUp.Store(&holdup{id: wait.GetId(), parkAt: time.Now().Add(min(briefWait, c.parkAfter))})
		defer c.heldUp.Store(nil)
	}
	ended := func(log *thread.Log) bool {
		wake = log.Turn.Wake(wait.GetId())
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
