package thread

import (
	"context"
	"time"
)

// AwaitExit waits up to a time for a session's process to exit, and reports whether it still runs.
func (r *Registry) AwaitExit(ctx context.Context, tenant, id string, sessionID int32, yield time.Duration) (running bool, _ error) {
	t, err := r.enter(key{tenant, id})
	if err != nil {
		return false, err
	}
	// It only marks the thread as used. To stay inside would keep its other sandboxes, and a drain, waiting.
	t.mu.Lock()
	var awaited *session
	if i := t.sessions.index(sessionID); i >= 0 {
		awaited = t.sessions[i]
	}
	t.mu.Unlock()
	if t.leave(); awaited == nil {
		return false, nil
	}
	select {
	case <-awaited.process.Done():
		return false, nil
	case <-time.After(min(yield, r.config.IdleLimit/2)):
		return true, nil
	case <-ctx.Done():
		return true, context.Cause(ctx)
	}
}
