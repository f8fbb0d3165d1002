package replica

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/spindle/spindle/services/executor/internal/checkpoint"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

// A replica is the local copy of one generation.
type replica struct {
	place      *place
	generation int64
	tree       checkpoint.Tree
	// life ends when the copy leaves.
	life context.Context
	end  context.CancelFunc
	// starting is shared while a sandbox starts, and held whole to pause or stop them all. It comes before mu.
	starting sync.RWMutex

	mu sync.Mutex
	// sandboxes says of each whether it can write.
	sandboxes map[*sandbox.Sandbox]bool
	progress  progress
	// unsaved means that progress has news which matters only once the files change.
	unsaved bool
	// queue is closed once the last task that was queued is done.
	queue chan struct{}
	// users counts the requests under way, writers those that may change files, and changes all that have.
	users, writers, changes int
	lastUse                 time.Time
	// shut means that the copy may be about to leave.
	shut bool
	// differs means that the files were found to differ from the last checkpoint, and stuck that there was no room for another.
	differs, stuck bool
}

func newReplica(p *place, of record, state progress) *replica {
	r := &replica{
		place: p, generation: of.Generation, tree: p.tree(of.Family), progress: state,
		sandboxes: map[*sandbox.Sandbox]bool{}, queue: make(chan struct{}), lastUse: time.Now(),
	}
	close(r.queue)
	r.life, r.end = context.WithCancel(p.keeper.life)
	return r
}

func (r *replica) Files() string { return r.place.files() }

// check needs mu.
func (r *replica) check() error {
	switch {
	case r.life.Err() != nil:
		return r.place.departed(r.generation)
	case r.shut:
		return fault.Unavailable.Errorf("the workspace is being handed over")
	}
	return nil
}

func (r *replica) enter() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.shut {
		return false
	}
	r.users++
	r.place.keeper.active.Add(1)
	return true
}

func (r *replica) Release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.users, r.lastUse = r.users-1, time.Now()
	r.place.keeper.active.Add(-1)
}

func (r *replica) Start(spec sandbox.Spec) (*sandbox.Sandbox, error) {
	r.starting.RLock()
	defer r.starting.RUnlock()
	r.mu.Lock()
	err := r.check()
	r.mu.Unlock()
	if err != nil {
		if spec.Release != nil {
			spec.Release()
		}
		return nil, err
	}
	box, err := r.place.keeper.Sandboxes.Start(spec)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sandboxes[box] = spec.Writes()
	go r.forgetWhenGone(box)
	return box, nil
}

// forgetWhenGone keeps an idle copy small: it may stay for weeks after its last sandbox.
func (r *replica) forgetWhenGone(box *sandbox.Sandbox) {
	<-box.Gone()
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.sandboxes, box)
}

func (r *replica) Change(ctx context.Context) (done func(), err error) {
	if err := r.settle(ctx); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.check(); err != nil {
		return nil, err
	}
	r.writers, r.changes, r.differs = r.writers+1, r.changes+1, false
	if !r.progress.Dirty || r.unsaved {
		r.progress.Dirty = true
		r.save()
	}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.writers--
	}, nil
}

// whileShut runs leave while no request can use the copy, unless it is in use or needed.
// After a drain's grace period, requests that are no calls do not count.
func (r *replica) whileShut(needed func() bool, leave func() error) error {
	if needed() {
		return errInUse
	}
	overtime := r.place.keeper.threads.Overtime()
	r.mu.Lock()
	r.shut = r.users == 0 || overtime
	shut := r.shut
	r.mu.Unlock()
	err := errInUse
	if shut && !needed() { // A call may have come and gone since the first look.
		err = leave()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.shut = r.life.Err() != nil
	return err
}

func (r *replica) stopSandboxes() {
	r.starting.Lock()
	defer r.starting.Unlock()
	r.mu.Lock()
	boxes := slices.Collect(maps.Keys(r.sandboxes))
	r.mu.Unlock()
	var stopping sync.WaitGroup
	for _, box := range boxes {
		stopping.Go(box.Stop)
	}
	stopping.Wait()
}

// close returns once nothing uses the files. Captures that have not been made never will be.
func (r *replica) close() {
	r.mu.Lock()
	r.shut = true
	r.end()
	queue := r.queue
	r.mu.Unlock()
	<-queue
	r.stopSandboxes()
}
