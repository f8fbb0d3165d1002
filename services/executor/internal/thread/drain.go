package thread

import (
	"slices"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/replica"
)

// shutdownNotice ends the output of a command that a drain cut short.
const shutdownNotice = "[Spindle ended this command, because its executor is shutting down. It may have done part of its work, so check before you run it again.]"

var errShuttingDown = fault.Unavailable.Errorf("the executor is shutting down, and starts no more calls")

// EndCommands is the end of a drain's grace period. The calls that wait for commands get results that say so.
func (r *Registry) EndCommands() { r.endGrace() }

// Overtime reports whether EndCommands has been called.
func (r *Registry) Overtime() bool { return r.grace.Err() != nil }

// Serving reports whether any request or call is under way.
func (r *Registry) Serving() bool {
	return r.anyThread(func(t *thread) bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		return t.users > 0
	})
}

// Owing reports whether any turn still needs this executor: for a managed workspace, a process or a result.
func (r *Registry) Owing() bool {
	return r.anyThread(func(t *thread) bool {
		t.mu.Lock()
		held := slices.Clone(t.hold.workspaces)
		t.mu.Unlock()
		return slices.ContainsFunc(held, func(w *executorv1.Workspace) bool {
			return !replica.IsBound(w) || t.works(w.GetId()) || t.hasResults(w.GetId())
		})
	})
}

// HoldsBound reports whether any turn holds a bound workspace, and so can go on nowhere else.
func (r *Registry) HoldsBound() bool {
	return r.anyThread(func(t *thread) bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		return slices.ContainsFunc(t.hold.workspaces, replica.IsBound)
	})
}

// Needs reports whether a workspace has a call or a process running, or a result that a turn has yet to collect.
// In overtime only the calls count, which are about to end.
func (r *Registry) Needs(tenant, workspaceID string) bool {
	return r.anyThread(func(t *thread) bool {
		return t.key.tenant == tenant && (t.works(workspaceID) || !r.Overtime() && t.hasResults(workspaceID))
	})
}

func (t *thread) works(workspaceID string) bool {
	t.mu.Lock()
	boxes, calling := t.boxList(), false
	for _, call := range t.calls {
		calling = calling || call.workspaceID == workspaceID && !slices.Contains(t.answered, call)
	}
	t.mu.Unlock()
	return calling || !t.registry.Overtime() && slices.ContainsFunc(boxes, func(b *box) bool { return b.workspace.GetId() == workspaceID && b.Busy() })
}

// hasResults passes over those of a turn that has ended, since nobody will come for them.
func (t *thread) hasResults(workspaceID string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	turn := t.hold.latest()
	return t.hold.held() && (slices.ContainsFunc(t.sessions, func(s *session) bool { return s.box.workspace.GetId() == workspaceID && s.turn == turn }) ||
		slices.ContainsFunc(t.answered, func(c *Call) bool { return c.workspaceID == workspaceID && c.turn == turn && !c.collected }))
}

// Left ends what threads had in a workspace's generations up to this one.
func (r *Registry) Left(tenant, workspaceID string, generation int64) {
	gone := upTo(workspaceID, generation)
	isGone := func(b *box) bool { return gone(b.workspace) }
	for _, t := range r.loaded() {
		if t.key.tenant != tenant {
			continue
		}
		t.mu.Lock()
		t.hold.drop(gone)
		t.sessions = slices.DeleteFunc(t.sessions, func(s *session) bool { return isGone(s.box) })
		delete(t.marks, workspaceID)
		hasBoxes := slices.ContainsFunc(t.boxList(), isGone)
		t.mu.Unlock()
		if hasBoxes {
			t.lifecycle.Lock()
			t.stopBoxes(isGone)
			t.lifecycle.Unlock()
		}
	}
}
