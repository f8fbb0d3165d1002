package thread

import (
	"cmp"
	"context"
	"errors"
	"strings"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/replica"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

// A mark is a turn's record of how it found a workspace.
type mark struct {
	turn string
	done chan struct{}
	err  error
}

// markedBox returns the scope's sandbox, prepared.
func (v *visit) markedBox(ctx context.Context) (b *box, done func(), err error) {
	if v.registry.Overtime() {
		return nil, nil, errShuttingDown
	}
	if b, err = v.box(ctx); err == nil {
		done, err = v.prepare(ctx, b)
	}
	return b, done, err
}

// prepare returns once it is safe to change a sandbox's workspace. The call must end with done.
func (v *visit) prepare(ctx context.Context, b *box) (done func(), err error) {
	if err := v.mark(ctx, b, v.scope.GetTurnId()); err != nil || !b.writes {
		return func() {}, err
	}
	return b.site.Change(ctx)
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
			b.site.BeginTurn(t.key.thread, turn)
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

// MarkRestored gives a turn that began elsewhere its mark, from files that stand as it found them.
func (r *Registry) MarkRestored(tenant string, workspace *executorv1.Workspace, files, threadID, turn string) error {
	dir, err := r.config.Data.Thread(tenant, threadID)
	if err != nil {
		return err
	}
	return r.config.Workspaces.Mark(workspace.GetEnvironment(), files, homeDir(dir, workspace.GetId()), turn)
}

func release(h *hold, scope *executorv1.Scope) { h.release(scope.GetTurnId()) }

// TakeCheckpoint begins one of the scope's workspace.
func (r *Registry) TakeCheckpoint(ctx context.Context, scope *executorv1.Scope, id string) error {
	if id == "" {
		return replica.CheckCheckpoint(scope.GetWorkspace(), id)
	}
	return r.thenCheckpoint(ctx, scope, id, (*hold).takeFirst, func(*visit) error { return nil })
}

// Park frees a turn's slot, and begins a checkpoint if it has an id for one.
func (r *Registry) Park(ctx context.Context, scope *executorv1.Scope, checkpointID string) error {
	return r.thenCheckpoint(ctx, scope, checkpointID, release, func(*visit) error { return nil })
}

// FinishTurn is Park that also returns the turn's changes to the workspace.
func (r *Registry) FinishTurn(ctx context.Context, scope *executorv1.Scope, checkpointID string) (response *executorv1.FinishTurnResponse, err error) {
	err = r.thenCheckpoint(ctx, scope, checkpointID, release, func(v *visit) (err error) {
		whole := v.site.EndTurn(v.key.thread, scope.GetTurnId())
		if response, err = v.diff(ctx); err == nil && !whole {
			response.Warning = strings.TrimSuffix("the patch lacks what the turn changed before its workspace moved; "+response.GetWarning(), "; ")
		}
		return err
	})
	return response, err
}

// thenCheckpoint begins the checkpoint last, so that its capture does not hold up the answer.
func (r *Registry) thenCheckpoint(ctx context.Context, scope *executorv1.Scope, id string, admit func(*hold, *executorv1.Scope), first func(*visit) error) error {
	if id != "" {
		if err := replica.CheckCheckpoint(scope.GetWorkspace(), id); err != nil {
			return err
		}
	}
	_, err := serve(ctx, r, scope, admit, func(v *visit) (any, error) {
		err := first(v)
		if id != "" {
			err = cmp.Or(v.site.Checkpoint(id), err)
		}
		return nil, err
	})
	return err
}

func (v *visit) diff(ctx context.Context) (*executorv1.FinishTurnResponse, error) {
	id, turn := v.scope.GetWorkspace().GetId(), v.scope.GetTurnId()
	v.mu.Lock()
	m := v.marks[id]
	v.mu.Unlock()
	if m != nil && m.turn != turn {
		m = nil
	}
	dir := homeDir(v.dir, id)
	if m == nil && !sandbox.Marked(dir, turn) {
		return new(executorv1.FinishTurnResponse), nil
	}
	b, err := v.box(ctx)
	if err != nil {
		return nil, err
	}
	return b.diff(dir, turn, m), nil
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
