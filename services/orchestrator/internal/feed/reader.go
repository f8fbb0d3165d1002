package feed

import (
	"context"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// FromNow is the cursor of a reader that wants only what is new.
const FromNow = -1

// A reader further behind than this loses its deltas, and reads the rest from the log.
const maxBacklogBytes = 2 << 20

// updateOverhead is about what an update takes in memory, beyond its events' encoded size.
const updateOverhead = 256

// A Reader is one follower's place in a feed. It is not safe for concurrent use.
type Reader struct {
	hub    *Hub
	key    thread.Key
	topic  *topic
	signal chan struct{}

	// Guarded by the topic's mutex.
	backlog      []update
	backlogBytes int

	taken  []update
	cursor int64
	busy   bool
}

// Follow returns a reader of the events after a cursor. Close it when done.
func (h *Hub) Follow(ctx context.Context, key thread.Key, after int64) (*Reader, error) {
	r := &Reader{hub: h, key: key, topic: h.acquire(key), signal: make(chan struct{}, 1), cursor: after, busy: true}
	r.topic.mu.Lock()
	r.topic.readers[r] = struct{}{}
	live, relayed, start := r.topic.live, r.topic.upstream != nil, r.topic.soFar()
	r.topic.mu.Unlock()
	if !live && !relayed {
		h.hasten()
	}

	// A cursor may come from a read of the log that was ahead of its publication.
	if !live || after > start.after {
		head, err := r.readHead(ctx)
		if err == nil && after > head.after {
			err = fault.Invalid("after", "the thread's last event is %d", head.after)
		}
		if !relayed || head.after > start.after {
			start = head
		}
		if err != nil {
			r.Close()
			return nil, err
		}
	}
	if after == FromNow {
		r.cursor = start.after
	}
	r.taken = []update{start}
	return r, nil
}

// Close ends the reader's subscription.
func (r *Reader) Close() {
	r.topic.mu.Lock()
	delete(r.topic.readers, r)
	r.topic.mu.Unlock()
	r.hub.release(r.key, r.topic)
}

// Idle reports whether no turn was running after the last events that Next returned.
func (r *Reader) Idle() bool { return !r.busy }

// Next waits for the next events, which the caller must not change. It may
// return none, when it has learnt only whether the thread is idle.
func (r *Reader) Next(ctx context.Context) ([]*spindlev1.Event, error) {
	if len(r.taken) == 0 {
		if err := r.await(ctx); err != nil {
			return nil, err
		}
	}
	if r.taken[0].gone {
		return nil, fault.NotFound("thread", r.key.ID)
	}
	if missing := r.taken[0].after; missing > r.cursor {
		events, err := r.hub.log.Events(ctx, r.key, r.cursor, missing)
		r.cursor, r.busy = r.cursor+int64(len(events)), true
		return events, err
	}
	var events []*spindlev1.Event
	for len(r.taken) > 0 && !r.taken[0].gone && r.taken[0].after <= r.cursor {
		events = r.consume(events, r.taken[0])
		r.taken[0], r.taken = update{}, r.taken[1:]
	}
	return events, nil
}

// consume passes over all that came before the cursor, transient events too.
func (r *Reader) consume(events []*spindlev1.Event, next update) []*spindlev1.Event {
	position := next.after
	for _, event := range next.events {
		if position >= r.cursor {
			events = append(events, event)
		}
		position = max(position, event.GetSeq())
	}
	if position >= r.cursor {
		r.cursor, r.busy = position, next.busy
	}
	return events
}

func (r *Reader) await(ctx context.Context) error {
	for {
		r.topic.mu.Lock()
		r.taken, r.backlog, r.backlogBytes = r.backlog, nil, 0
		r.topic.mu.Unlock()
		if len(r.taken) > 0 {
			return nil
		}
		select {
		case <-r.signal:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (r *Reader) readHead(ctx context.Context) (update, error) {
	heads, err := r.hub.log.Heads(ctx, r.key)
	head, exists := heads[r.key]
	if err == nil && !exists {
		err = fault.NotFound("thread", r.key.ID)
	}
	return update{after: head.Seq, busy: head.Busy}, err
}

// offer never blocks. The caller holds the topic's mutex.
func (r *Reader) offer(next update, head int64) {
	if r.backlogBytes += next.bytes + updateOverhead; r.backlogBytes > maxBacklogBytes {
		r.backlog, r.backlogBytes = nil, 0
		next = update{after: head, busy: next.busy, gone: next.gone}
	}
	r.backlog = append(r.backlog, next)
	select {
	case r.signal <- struct{}{}:
	default:
	}
}

// AwaitIdle waits until no turn is running in a thread.
func (h *Hub) AwaitIdle(ctx context.Context, key thread.Key) error {
	reader, err := h.Follow(ctx, key, FromNow)
	if err != nil {
		return err
	}
	defer reader.Close()
	for err == nil && !reader.Idle() {
		_, err = reader.Next(ctx)
	}
	return err
}
