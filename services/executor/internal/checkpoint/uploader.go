package checkpoint

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/spindle/spindle/services/executor/internal/fanout"
)

const (
	// maxUploads is how many checkpoints are uploaded at once.
	maxUploads = 8
	firstPause = 50 * time.Millisecond
	maxPause   = 5 * time.Second
)

var errClosed = errors.New("the checkpoint store is closed")

// An uploader empties the spool. Each workspace that has jobs has a goroutine, which takes them in order.
type uploader struct {
	remote remote
	logger *slog.Logger
	slots  chan struct{}
	crew   fanout.Crew
	life   context.Context
	stop   context.CancelFunc

	mu      sync.Mutex
	workers sync.WaitGroup
	queues  map[queueKey]*queue
	count   int
	changed chan struct{}
}

type queueKey struct{ tenant, workspace string }

type queue struct {
	jobs  []job
	stop  context.CancelFunc
	ended chan struct{}
}

func newUploader(to remote, logger *slog.Logger) *uploader {
	u := &uploader{
		remote: to, logger: logger, slots: make(chan struct{}, maxUploads), crew: fanout.NewCrew(transfers),
		queues: map[queueKey]*queue{}, changed: make(chan struct{}),
	}
	u.life, u.stop = context.WithCancel(context.Background())
	return u
}

func (u *uploader) close() {
	u.mu.Lock()
	u.stop()
	u.mu.Unlock()
	u.workers.Wait()
}

func (u *uploader) add(j job) {
	u.mu.Lock()
	defer u.mu.Unlock()
	key := queueKey{j.family.Tenant, j.ref.Workspace}
	q := u.queues[key]
	if q == nil {
		ctx, stop := context.WithCancel(u.life)
		q = &queue{stop: stop, ended: make(chan struct{})}
		u.queues[key] = q
		if ctx.Err() == nil {
			u.workers.Go(func() { u.work(ctx, key, q, j) })
		} else {
			close(q.ended)
		}
	}
	q.jobs = append(q.jobs, j)
	u.adjust(1)
}

// adjust needs mu.
func (u *uploader) adjust(by int) {
	u.count += by
	close(u.changed)
	u.changed = make(chan struct{})
}

func (u *uploader) work(ctx context.Context, key queueKey, q *queue, j job) {
	defer close(q.ended)
	defer q.stop()
	for more := true; more && u.persevere(ctx, j) == nil; {
		u.mu.Lock()
		q.jobs = q.jobs[1:]
		if more = len(q.jobs) > 0; more {
			j = q.jobs[0]
		} else {
			delete(u.queues, key)
		}
		u.adjust(-1)
		u.mu.Unlock()
	}
}

// persevere fails only when ctx ends. It logs a job's trouble once.
func (u *uploader) persevere(ctx context.Context, j job) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = firstPause, maxPause
	var warn sync.Once
	_, err := backoff.Retry(ctx, func() (any, error) { return nil, u.try(ctx, j) },
		backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) {
			warn.Do(func() {
				u.logger.WarnContext(ctx, "a checkpoint's upload failed, and is being repeated",
					"workspace", j.ref.Workspace, "checkpoint", j.ref.ID, "error", err)
			})
		}))
	return err
}

func (u *uploader) try(ctx context.Context, j job) error {
	select {
	case u.slots <- struct{}{}:
		defer func() { <-u.slots }()
		return j.upload(ctx, u.remote, u.crew)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// giveUp returns once nothing more of the workspace is sent. No add for it may overlap.
func (u *uploader) giveUp(tenant, workspace string) {
	key := queueKey{tenant, workspace}
	u.mu.Lock()
	q := u.queues[key]
	u.mu.Unlock()
	if q == nil {
		return
	}
	q.stop()
	<-q.ended
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.queues, key)
	u.adjust(-len(q.jobs))
}

// pending counts the jobs. The channel closes when that changes.
func (u *uploader) pending() (int, <-chan struct{}) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.count, u.changed
}

// queued returns a workspace's jobs.
func (u *uploader) queued(tenant, workspace string) []job {
	u.mu.Lock()
	defer u.mu.Unlock()
	if q := u.queues[queueKey{tenant, workspace}]; q != nil {
		return q.jobs
	}
	return nil
}

func (u *uploader) has(family Family, ref Ref) bool {
	return slices.ContainsFunc(u.queued(family.Tenant, ref.Workspace), func(j job) bool { return j.ref == ref })
}

// await waits until a checkpoint is not in the spool.
func (u *uploader) await(ctx context.Context, family Family, ref Ref) error {
	for {
		_, changed := u.pending()
		if !u.has(family, ref) {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-u.life.Done():
			return errClosed
		}
	}
}
