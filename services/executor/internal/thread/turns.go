package thread

import (
	"context"
	"errors"
	"slices"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

// rememberedTurns is how many turns back a late request is known to be late.
const rememberedTurns = 8

// A hold keeps a thread's sandboxes from being released while its latest turn runs.
type hold struct {
	// turns are in the order in which they were first seen.
	turns []string
	held  bool
}

func (h *hold) isLatest(turn string) bool { return len(h.turns) > 0 && h.turns[len(h.turns)-1] == turn }

func (h *hold) take(turn string) {
	if turn != "" && !slices.Contains(h.turns, turn) {
		h.turns = append(h.turns[max(len(h.turns)-rememberedTurns, 0):], turn)
	}
	h.held = h.held || h.isLatest(turn)
}

func (h *hold) release(turn string) { h.held = h.held && !h.isLatest(turn) }

// A mark is a turn's record of how it found a workspace.
type mark struct {
	turn string
	done chan struct{}
	err  error
}

// markedBox returns the scope's sandbox, once it is safe to change the workspace.
func (t *thread) markedBox(ctx context.Context, scope *executorv1.Scope) (*box, error) {
	b, err := t.box(ctx, scope)
	if err != nil {
		return nil, err
	}
	return b, t.mark(ctx, b, scope.GetTurnId())
}

// mark waits for the turn's mark, and starts it if it is the first to ask. It
// fails only if ctx has ended: a mark that failed costs the turn just its diff.
func (t *thread) mark(ctx context.Context, b *box, turn string) error {
	if turn == "" {
		return context.Cause(ctx)
	}
	t.mu.Lock()
	m := t.marks[b.workspace.GetId()]
	if m == nil || m.turn != turn {
		m = &mark{turn: turn, done: make(chan struct{})}
		t.marks[b.workspace.GetId()] = m
		t.users++
		t.registry.goroutines.Go(func() {
			defer t.leave()
			defer close(m.done)
			m.err = b.Mark(b.workspace.GetEnvironment().GetRoot(), turn)
		})
	}
	t.mu.Unlock()
	select {
	case <-m.done:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// FinishTurn returns the turn's changes to a workspace, and stops holding the thread's sandboxes.
func (r *Registry) FinishTurn(ctx context.Context, scope *executorv1.Scope) (*executorv1.FinishTurnResponse, error) {
	var m *mark
	t, err := r.inScope(scope, func(t *thread) error {
		t.hold.release(scope.GetTurnId())
		if latest := t.marks[scope.GetWorkspace().GetId()]; latest != nil && latest.turn == scope.GetTurnId() {
			m = latest
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	defer t.leave()
	dir, err := t.homeDir(scope.GetWorkspace().GetId())
	if err != nil {
		return nil, err
	}
	if m == nil && !sandbox.Marked(dir, scope.GetTurnId()) {
		return new(executorv1.FinishTurnResponse), nil
	}
	b, err := t.box(ctx, scope)
	if err != nil {
		return nil, err
	}
	return b.diff(dir, scope.GetTurnId(), m), nil
}

// diff takes the turn's mark, if that is in memory.
func (b *box) diff(homeDir, turn string, m *mark) *executorv1.FinishTurnResponse {
	if m != nil {
		if <-m.done; m.err != nil {
			return noDiff(m.err)
		}
		if !sandbox.Marked(homeDir, turn) {
			return noDiff(errors.New("a command has removed the record of how the turn found the workspace"))
		}
	}
	diff, err := b.Diff(b.workspace.GetEnvironment().GetRoot(), turn)
	if err != nil {
		return noDiff(err)
	}
	return &executorv1.FinishTurnResponse{
		Patch: diff.Patch, FilesChanged: int32(diff.FilesChanged),
		LinesAdded: int64(diff.LinesAdded), LinesRemoved: int64(diff.LinesRemoved), Warning: diff.Warning,
	}
}

func noDiff(cause error) *executorv1.FinishTurnResponse {
	return &executorv1.FinishTurnResponse{Warning: "the turn's changes could not be recorded: " + cause.Error()}
}
