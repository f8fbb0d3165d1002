package thread

import (
	"time"

	"github.com/spindle/spindle/services/executor/internal/fault"
)

// reviewIn needs mu.
func (t *thread) reviewIn(delay time.Duration) {
	switch {
	case t.unloaded:
	case t.timer == nil:
		t.timer = time.AfterFunc(delay, t.review)
	default:
		t.timer.Reset(delay)
	}
}

// review lets go of what an unused thread no longer needs: first its sandboxes, then its memory.
func (t *thread) review() {
	config := t.registry.config
	t.lifecycle.Lock()
	defer t.lifecycle.Unlock()

	t.mu.Lock()
	lastUse, holding, boxes := t.lastUse, t.hold.held(), t.boxList()
	t.mu.Unlock()
	left := config.IdleLimit - time.Since(lastUse)
	// A request that comes meanwhile will ask for its own review.
	unused := func() bool { return t.users == 0 && t.lastUse.Equal(lastUse) && !t.unloaded }
	if time.Since(lastUse) < config.ReleaseDelay {
		return
	}

	needed := map[*box]bool{}
	for _, b := range boxes {
		needed[b] = left > 0 && (holding || b.Busy())
	}
	t.stopBoxes(func(b *box) bool { return unused() && !needed[b] })

	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case !unused():
	case len(t.boxes) > 0 && !holding:
		t.reviewIn(min(config.ReleaseDelay, left))
	case left > 0 && (holding || len(t.calls) > 0 || len(t.sessions) > 0 || len(t.cells) > 0):
		t.reviewIn(left)
	default:
		t.unload()
	}
}

// unload needs mu.
func (t *thread) unload() {
	t.hold.releaseAll()
	t.dropResults()
	if err := t.save(); err != nil {
		t.registry.config.Logger.Warn("an idle thread stays in memory", "thread", t.key.thread, "error", err)
		t.reviewIn(t.registry.config.ReleaseDelay)
		return
	}
	t.forget()
}

// forget needs mu.
func (t *thread) forget() {
	t.unloaded = true
	if t.timer != nil {
		t.timer.Stop()
	}
	t.registry.config.Skills.Release(t.key.tenant, t.key.thread)
	t.registry.forget(t.key)
}

// end stops the thread's calls and sandboxes. It needs lifecycle.
func (t *thread) end() {
	t.mu.Lock()
	for _, call := range t.calls {
		call.cancel(fault.Lost.Errorf("the thread's sandboxes were closed while the call was running"))
	}
	t.hold.releaseAll()
	t.sessions = nil
	t.mu.Unlock()
	t.stopBoxes(func(*box) bool { return true })
	t.registry.outposts.CloseThread(t.key.tenant, t.key.thread)
}

// shutDown ends a thread for the rest of this incarnation.
func (t *thread) shutDown() {
	t.lifecycle.Lock()
	defer t.lifecycle.Unlock()
	t.end()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.forget()
}
