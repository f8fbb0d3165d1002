package thread

import (
	"context"
	"slices"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/slots"
)

// rememberedTurns is how many turns back a late request is known to be late.
const rememberedTurns = 8

// A hold keeps a slot, and a thread's sandboxes, while its latest turn runs. It needs the thread's mu.
type hold struct {
	slots *slots.Slots
	// turns are in the order in which they were first seen.
	turns []string
	// workspaces are those that the turn holds. With none, the thread has no slot.
	workspaces []*executorv1.Workspace
	// kept has what to release when one of those goes.
	kept map[*executorv1.Workspace]func()
}

func (h *hold) held() bool { return len(h.workspaces) > 0 }

func (h *hold) has(workspaceID string) bool {
	return slices.ContainsFunc(h.workspaces, func(w *executorv1.Workspace) bool { return w.GetId() == workspaceID })
}

// see reports whether a turn is the latest.
func (h *hold) see(turn string) bool {
	if turn != "" && !slices.Contains(h.turns, turn) {
		h.turns = append(h.turns[max(len(h.turns)-rememberedTurns, 0):], turn)
	}
	return turn != "" && h.latest() == turn
}

func (h *hold) latest() string {
	if len(h.turns) == 0 {
		return ""
	}
	return h.turns[len(h.turns)-1]
}

func (h *hold) needsSlot(turn string, workspace *executorv1.Workspace) bool {
	return workspace != nil && h.see(turn) && !h.held()
}

// try reports false if the turn needs a slot and gets none.
func (h *hold) try(turn string, workspace *executorv1.Workspace, force bool) bool {
	if workspace == nil || !h.see(turn) {
		return true
	}
	if !h.held() && !h.slots.Take(force) {
		return false
	}
	if h.find(workspace) == nil {
		h.workspaces = append(h.workspaces, workspace)
	}
	return true
}

// find returns nil unless the turn holds this generation.
func (h *hold) find(workspace *executorv1.Workspace) *executorv1.Workspace {
	for _, w := range h.workspaces {
		if w.GetId() == workspace.GetId() && w.GetGeneration() == workspace.GetGeneration() {
			return w
		}
	}
	return nil
}

// keepWith calls release once the turn no longer holds a workspace, or at once if that keeps something already.
func (h *hold) keepWith(workspace *executorv1.Workspace, release func()) {
	if held := h.find(workspace); held == nil || h.kept[held] != nil {
		release()
	} else {
		h.kept[held] = release
	}
}

func (h *hold) take(scope *executorv1.Scope) { h.try(scope.GetTurnId(), scope.GetWorkspace(), true) }

// takeFirst is take for a request that may be overtaken by the end of its turn.
func (h *hold) takeFirst(scope *executorv1.Scope) {
	if h.held() || !slices.Contains(h.turns, scope.GetTurnId()) {
		h.take(scope)
	}
}

func (h *hold) release(turn string) {
	if h.see(turn) {
		h.releaseAll()
	}
}

func (h *hold) releaseAll() { h.drop(func(*executorv1.Workspace) bool { return true }) }

func (h *hold) drop(match func(*executorv1.Workspace) bool) {
	for workspace, release := range h.kept {
		if match(workspace) {
			delete(h.kept, workspace)
			release()
		}
	}
	had := h.held()
	if h.workspaces = slices.DeleteFunc(h.workspaces, match); had && !h.held() {
		h.slots.Free()
	}
}

// upTo matches a workspace's generations up to this one.
func upTo(id string, generation int64) func(*executorv1.Workspace) bool {
	return func(w *executorv1.Workspace) bool { return w.GetId() == id && w.GetGeneration() <= generation }
}

// Attach raises a thread's epoch, takes a slot for its turn, and readies its workspace.
func (r *Registry) Attach(ctx context.Context, request *executorv1.AttachRequest) (*executorv1.AttachResponse, error) {
	scope := &executorv1.Scope{Workspace: request.GetWorkspace(), TurnId: request.GetTurnId(), Allowance: request.GetAllowance(), Egress: request.GetEgress()}
	response := &executorv1.AttachResponse{Incarnation: r.incarnation}
	t, err := r.asOwner(request.GetOwner(), func(t *thread) error {
		if ctx.Err() != nil { // The end of its turn may have overtaken it.
			return ctx.Err()
		}
		response.NoRoom = request.GetBehindOthers() && t.hold.needsSlot(scope.GetTurnId(), scope.GetWorkspace()) ||
			!t.hold.try(scope.GetTurnId(), scope.GetWorkspace(), false)
		return nil
	})
	if err != nil {
		return nil, err
	}
	defer t.leave()
	if response.GetNoRoom() && t.belongsHere(scope.GetWorkspace()) {
		t.mu.Lock()
		response.NoRoom = t.record.Epoch != request.GetOwner().GetEpoch() || !t.hold.try(scope.GetTurnId(), scope.GetWorkspace(), true)
		t.mu.Unlock()
	}
	if scope.GetWorkspace() != nil && !response.GetNoRoom() {
		v, err := t.visit(ctx, scope)
		if err != nil {
			return nil, err
		}
		err = v.readySystem(ctx)
		if v.site.Release(); err != nil {
			return nil, err
		}
	}
	response.SkillSetId = r.config.Skills.HoldLatest(t.key.tenant, t.key.thread)
	response.Inputs, err = t.inputs()
	return response, err
}

// belongsHere reports whether a thread has processes here, or a workspace that cannot
// move: because of another thread's turn or processes, or until a turn frees some of the disk.
func (t *thread) belongsHere(workspace *executorv1.Workspace) bool {
	r, tenant := t.registry, t.key.tenant
	t.mu.Lock()
	boxes, calling := t.boxList(), len(t.calls) > len(t.answered)
	t.mu.Unlock()
	return calling || slices.ContainsFunc(boxes, (*box).Busy) ||
		r.Holds(tenant, workspace.GetId()) || r.Needs(tenant, workspace.GetId()) || r.config.Replicas.Stuck(tenant, workspace)
}

// Holds reports whether any turn is at work in a workspace.
func (r *Registry) Holds(tenant, workspaceID string) bool {
	return r.anyThread(func(t *thread) bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		return t.key.tenant == tenant && t.hold.has(workspaceID)
	})
}
