package replica

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/spindle/spindle/services/executor/internal/checkpoint"
	"github.com/spindle/spindle/services/executor/internal/fault"
)

// maxDue bounds the captures that wait for their turn in one workspace.
const maxDue = 1024

// enqueue runs a task after all earlier ones, and before any later change. It needs mu.
func (r *replica) enqueue(task func()) <-chan struct{} {
	previous, done := r.queue, make(chan struct{})
	r.queue = done
	r.place.keeper.work(func() {
		defer close(done)
		<-previous
		task()
	})
	return done
}

// await runs a task in the queue.
func (r *replica) await(task func() (checkpoint.Ref, error)) (ref checkpoint.Ref, err error) {
	r.mu.Lock()
	done := r.enqueue(func() { ref, err = task() })
	r.mu.Unlock()
	<-done
	return ref, err
}

// settle waits for the tasks that are in the queue now.
func (r *replica) settle(ctx context.Context) error {
	r.mu.Lock()
	queue := r.queue
	r.mu.Unlock()
	select {
	case <-queue:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

func (r *replica) Checkpoint(id string) error {
	// With the place's lock, no AwaitCheckpoint can disown the id meanwhile.
	r.place.mu.Lock()
	defer r.place.mu.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.check(); err != nil || slices.Contains(r.progress.Due, id) || slices.Contains(r.place.disowned, id) {
		return err
	}
	if len(r.progress.Due) >= maxDue {
		return fault.Unavailable.Errorf("%d checkpoints of the workspace are waiting already", maxDue)
	}
	r.progress.Due = append(r.progress.Due, id)
	r.save()
	r.schedule(id)
	return nil
}

// resume takes the checkpoints that an earlier run had promised.
func (r *replica) resume() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range r.progress.Due {
		r.schedule(id)
	}
}

// schedule needs mu. A capture that fails is given up, so that commands can go on, if only to free some space.
func (r *replica) schedule(id string) {
	keeper := r.place.keeper
	keeper.due.Add(1)
	r.enqueue(func() {
		defer keeper.due.Add(-1)
		_, err := r.paused(func() (checkpoint.Ref, bool, error) { return r.capture(id) })
		if r.life.Err() != nil {
			return
		}
		if err != nil {
			keeper.Logger.Warn("a checkpoint could not be taken", "workspace", r.place.id, "checkpoint", id, "error", err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.progress.Due = slices.DeleteFunc(r.progress.Due, func(due string) bool { return due == id })
		r.save()
	})
}

// A look is done with the sandboxes paused. It returns the last checkpoint, and whether the files are known to equal that.
type look func() (last checkpoint.Ref, equal bool, err error)

// capture does nothing for an id that has been taken, and then the files may have changed since.
func (r *replica) capture(id string) (checkpoint.Ref, bool, error) {
	before, err := r.tree.Last(r.life)
	if err != nil || before.ID == id {
		return before.Ref, false, err
	}
	r.mu.Lock()
	note := r.progress.Starts.encode()
	r.mu.Unlock()
	if err := r.tree.Capture(r.life, id, note); err != nil {
		return before.Ref, false, err
	}
	after, err := r.tree.Last(r.life)
	return after.Ref, err == nil && after.ID == id, err
}

func (r *replica) compare() (checkpoint.Ref, bool, error) {
	last, equal, err := r.tree.Clean(r.life)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.differs = err == nil && !equal
	return last.Ref, equal, err
}

// catchUp returns a checkpoint that has the files as they are, and takes one if there is none. It runs in the queue.
func (r *replica) catchUp() (checkpoint.Ref, error) {
	if last, clean := r.last(); clean {
		return last, nil
	}
	return r.paused(func() (checkpoint.Ref, bool, error) {
		if last, equal, err := r.compare(); equal || err != nil {
			return last, equal, err
		}
		return r.capture(uuid.NewString())
	})
}

// last returns the last checkpoint, if nothing can have changed the files since.
func (r *replica) last() (checkpoint.Ref, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.progress.Last, !r.progress.Dirty
}

// paused takes a look while nothing can write, and notes what it found.
func (r *replica) paused(take look) (checkpoint.Ref, error) {
	r.starting.Lock()
	defer r.starting.Unlock()
	r.mu.Lock()
	boxes, changes, busy := maps.Clone(r.sandboxes), r.changes, r.writers > 0
	r.mu.Unlock()
	for box, writes := range boxes {
		if !writes {
			continue
		}
		hasProcesses, resume, err := box.Pause()
		defer resume()
		if busy = busy || hasProcesses; err != nil {
			return checkpoint.Ref{}, err
		}
	}
	last, equal, err := take()
	r.mu.Lock()
	defer r.mu.Unlock()
	if equal || errors.Is(err, checkpoint.ErrDiskFull) {
		r.stuck = !equal
	}
	if equal {
		r.progress.Last, r.progress.Dirty = last, busy || r.changes != changes
		r.differs, r.unsaved = false, true
	}
	return last, err
}
