package executor

import (
	"context"
	"time"
)

const (
	// overtime is how long hand-overs and uploads get once the grace period is over.
	overtime = 5 * time.Second
	// glanceTime is how long an executor with no grace period compares files with their checkpoints.
	glanceTime = 50 * time.Millisecond
	// drainInterval is how often a drain looks at what is left. The end of a process sends no signal.
	drainInterval = 10 * time.Millisecond
)

// drain returns when the executor may stop serving, with the time by which it must have stopped.
// With no grace period it waits for no orchestrator.
func (e *executor) drain() time.Time {
	e.slots.Drain()
	// Threads come first, since their last requests leave captures behind.
	needed := func() bool {
		return e.config.DrainGrace > 0 && (e.threads.Owing() || e.replicas.Unclaimed()) || e.threads.Serving() || e.replicas.Busy()
	}
	waitWhile(needed, time.Now().Add(e.config.DrainGrace))
	e.threads.EndCommands()
	deadline := time.Now().Add(overtime)
	waitWhile(needed, deadline)
	return deadline
}

// retire ends the sandboxes of an executor that no longer serves, and reports whether no turn or file is lost with it.
func (e *executor) retire(deadline time.Time) bool {
	waitWhile(e.replicas.Busy, deadline)
	flushed := !e.replicas.Busy()
	if !flushed {
		e.config.Logger.Warn("the executor stops with work left, which its next start takes up", "checkpoints", e.replicas.Pending())
		e.replicas.Interrupt()
	}
	holdsBound := e.threads.HoldsBound()
	e.threads.Close()
	if e.config.DrainGrace == 0 {
		deadline = time.Now().Add(glanceTime)
	}
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	return flushed && !holdsBound && e.replicas.AllStored(ctx)
}

func waitWhile(holds func() bool, deadline time.Time) {
	for time.Now().Before(deadline) && holds() {
		time.Sleep(drainInterval)
	}
}
