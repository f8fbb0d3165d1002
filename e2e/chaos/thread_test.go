package chaos_test

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/e2e/chaos/check"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	// Each orchestrator has a follower that stays with it. One more goes back and forth, with its cursor.
	followers  = replicas + 1
	roamPeriod = 700 * time.Millisecond
)

// A thread is what a lane has been told of one.
type thread struct {
	id string

	mu           sync.Mutex
	acknowledged map[string][]*spindlev1.Routing
	streams      [followers][]*spindlev1.Event
	// newest is the furthest that any follower has come, and ended has the turns that ended by then.
	newest int64
	ended  map[string]bool
	// changed is closed and replaced at each event.
	changed chan struct{}
	// handOff is held by the one goroutine that reads for a follower.
	handOff [followers]sync.Mutex
}

func newThread(id string) *thread {
	return &thread{id: id, acknowledged: map[string][]*spindlev1.Routing{}, ended: map[string]bool{}, changed: make(chan struct{})}
}

func (t *thread) acknowledge(task string, routing *spindlev1.Routing) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.acknowledged[task] = append(t.acknowledged[task], routing)
}

// follow has followers read while work runs. Those that are behind by then catch up in the background.
func (t *thread) follow(ctx context.Context, l *lane, work func()) {
	ctx, cancel := context.WithCancel(ctx)
	var readers sync.WaitGroup
	for follower := range followers {
		readers.Go(func() { t.read(ctx, l, follower) })
	}
	work()
	t.mu.Lock()
	goal := t.newest
	t.mu.Unlock()
	l.spawn(func() {
		t.await(ctx, func() bool {
			return !slices.ContainsFunc(t.streams[:], func(stream []*spindlev1.Event) bool { return cursor(stream) < goal })
		})
		cancel()
		readers.Wait()
	})
}

// read is one follower, until ctx ends.
func (t *thread) read(ctx context.Context, l *lane, follower int) {
	t.handOff[follower].Lock()
	defer t.handOff[follower].Unlock()
	for at := follower % replicas; ctx.Err() == nil; {
		stay, leave := context.WithCancel(ctx)
		if follower == replicas {
			time.AfterFunc(roamPeriod, leave)
			at = (at + 1) % replicas
		}
		err := t.stream(stay, l, follower, l.cluster.apis[at])
		l.sitOut(stay, "follow "+t.id, err)
		leave()
	}
}

func (t *thread) stream(ctx context.Context, l *lane, follower int, api *client.Client) error {
	for event, err := range api.Follow(ctx, t.id, cursor(t.streams[follower])) {
		if err != nil {
			return err
		}
		if event.GetSeq() > 0 && t.record(follower, event) && event.GetStepCompleted() != nil {
			l.noteStep()
		}
	}
	return nil
}

func cursor(stream []*spindlev1.Event) int64 {
	if len(stream) == 0 {
		return 0
	}
	return stream[len(stream)-1].GetSeq()
}

// record reports whether this follower is the first to see the event.
func (t *thread) record(follower int, event *spindlev1.Event) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.streams[follower] = append(t.streams[follower], event)
	if event.GetTurnEnded() != nil {
		t.ended[event.GetTurnId()] = true
	}
	close(t.changed)
	t.changed = make(chan struct{})
	first := event.GetSeq() > t.newest
	t.newest = max(t.newest, event.GetSeq())
	return first
}

// awaitTurns waits for the end of each turn that an input was promised to.
func (t *thread) awaitTurns(ctx context.Context) {
	t.await(ctx, func() bool {
		for _, answers := range t.acknowledged {
			if !t.ended[answers[0].GetTurnId()] {
				return false
			}
		}
		return true
	})
}

// await calls done with mu held.
func (t *thread) await(ctx context.Context, done func() bool) {
	for ctx.Err() == nil {
		t.mu.Lock()
		finished, changed := done(), t.changed
		t.mu.Unlock()
		if finished {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// told returns all but the log.
func (t *thread) told() check.Thread {
	t.mu.Lock()
	defer t.mu.Unlock()
	return check.Thread{ID: t.id, Acknowledged: maps.Clone(t.acknowledged), Streams: slices.Clone(t.streams[:])}
}
