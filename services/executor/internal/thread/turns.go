package thread

import (
	"context"
	"errors"
	"io/fs"
	"os"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
)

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
		t.holding = t.holding && t.turn != scope.GetTurnId()
		m = t.marks[scope.GetWorkspace().GetId()]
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
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return new(executorv1.FinishTurnResponse), nil // Nothing has ever run here.
	}
	b, err := t.box(ctx, scope)
	if err != nil {
		return nil, err
	}
	return b.diff(scope.GetTurnId(), m), nil
}

// diff takes the workspace's latest mark, if one is in memory.
func (b *box) diff(turn string, latest *mark) *executorv1.FinishTurnResponse {
	if latest != nil && latest.turn == turn {
		if <-latest.done; latest.err != nil {
			return noDiff(latest.err)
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
