package executor

import (
	"context"
	"time"
)

const (
	// overtime is how long hand-overs and uploads get once the grace period is over.
	overtime = 5 * time.Second
	// drainInterval is how often a drain looks at what is left. The end of a process sends no signal.
	drainInterval = 10 * time.Millisecond
)

// drain returns when the executor may stop serving. With no grace period it waits for no orchestrator.
func (e *executor) drain() {
	e.threads.Drain()
	// Threads come first, since their last requests leave captures behind.
	working := func() bool { return e.threads.Serving() || e.replicas.Busy() }
	needed := func() bool { return e.config.DrainGrace > 0 && e.threads.Owing() || working() }
	waitWhile(needed, e.config.DrainGrace)
	e.threads.EndCommands()
	waitWhile(needed, overtime)
}

// retire ends the sandboxes of an executor that no longer serves, and reports whether no turn or file is lost with it.
func (e *executor) retire() bool {
	holdsBound := e.threads.HoldsBound()
	e.threads.Close()
	if e.config.Orchestrator == "" || holdsBound {
		return false
	}
	patience := overtime
	if e.config.DrainGrace == 0 {
		patience = 10 * drainInterval
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return e.replicas.AllStored(ctx)
}

func waitWhile(holds func() bool, limit time.Duration) {
	for deadline := time.Now().Add(limit); time.Now().Before(deadline) && holds(); {
		time.Sleep(drainInterval)
	}
}
