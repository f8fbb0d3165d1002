// Package feed gives followers one ordered stream of a thread's events: from
// the log as far as they are behind, and from its session, here or on another node,
// once they have caught up. A follower never slows a turn, and needs no session to be loaded.
package feed

import (
	"context"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// A Log reads what has been committed.
type Log interface {
	// Heads leaves out the threads that do not exist.
	Heads(ctx context.Context, keys ...thread.Key) (map[thread.Key]thread.Head, error)
	// Events returns at least the first of the events in (after, through].
	Events(ctx context.Context, key thread.Key, after, through int64) ([]*spindlev1.Event, error)
}

// A Hub connects this node's sessions to its followers.
type Hub struct {
	log Log
	// followed signals a follower of a thread that is not loaded here.
	followed chan struct{}
	// listeners has a channel as a key for each sibling that is told of loads.
	listeners sync.Map
	relays    sync.WaitGroup

	mu     sync.Mutex // Taken before a topic's.
	topics map[thread.Key]*topic
	// These are set while Poll runs.
	polling  context.Context
	siblings Siblings
}

// NewHub returns a hub whose followers fall back on log.
func NewHub(log Log) *Hub {
	return &Hub{log: log, topics: map[thread.Key]*topic{}, followed: make(chan struct{}, 1)}
}

// An update tells a reader that the log reaches `after`, and what came next.
type update struct {
	after  int64
	events []*spindlev1.Event
	busy   bool // Once those have happened.
	bytes  int
	// gone says instead that the thread has been deleted.
	gone bool
}

type topic struct {
	users int // Guarded by the hub's mutex.

	mu      sync.Mutex
	readers map[*Reader]struct{}
	// While the topic is live a session here publishes to it. Otherwise it knows what its upstream
	// has sent, or the last poll found.
	live bool
	// session ends when the topic stops being live.
	session  context.Context
	upstream *upstream
	// polledHead is where the log ended at the last poll.
	polledHead int64
	head       int64
	busy       bool
	drafts     []*draft
}

// A draft is the text so far of an item that is not complete.
type draft struct {
	first *spindlev1.Event
	text  strings.Builder
}

func (d *draft) continuedBy(event *spindlev1.Event) bool {
	first, next := d.first.GetDelta(), event.GetDelta()
	return first.GetItemId() == next.GetItemId() && first.GetKind() == next.GetKind()
}

func (h *Hub) acquire(key thread.Key) *topic {
	h.mu.Lock()
	defer h.mu.Unlock()
	t := h.topics[key]
	if t == nil {
		t = &topic{readers: map[*Reader]struct{}{}}
		h.topics[key] = t
	}
	t.users++
	return t
}

func (h *Hub) release(key thread.Key, t *topic) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if t.users--; t.users == 0 {
		delete(h.topics, key)
		t.mu.Lock()
		defer t.mu.Unlock()
		t.dropUpstream()
	}
}

// A Writer is a session's end of a feed. A thread has one at a time.
type Writer struct {
	hub   *Hub
	key   thread.Key
	topic *topic
	end   context.CancelFunc
}

// Writer opens a thread's feed, whose log ends at head.
func (h *Hub) Writer(key thread.Key, head int64, busy bool) *Writer {
	t := h.acquire(key)
	t.mu.Lock()
	defer t.mu.Unlock()
	w := &Writer{hub: h, key: key, topic: t}
	t.session, w.end = context.WithCancel(context.Background())
	t.dropUpstream()
	t.live, t.head, t.busy, t.drafts = true, head, busy, nil
	t.publish(nil)
	h.tellOfLoad(key)
	return w
}

// Committed publishes a batch that is in the log.
func (w *Writer) Committed(batch thread.Batch) {
	w.topic.mu.Lock()
	defer w.topic.mu.Unlock()
	w.topic.busy = batch.Head.Busy
	w.topic.publish(batch.Events)
}

// Deltas publishes transient events, and fills in their offsets.
func (w *Writer) Deltas(events ...*spindlev1.Event) {
	w.topic.mu.Lock()
	defer w.topic.mu.Unlock()
	w.topic.publish(events)
}

// Close leaves the followers to the next owner, and to the hub's polling.
func (w *Writer) Close() {
	w.topic.mu.Lock()
	w.topic.live, w.topic.drafts = false, nil
	w.topic.mu.Unlock()
	w.end()
	w.hub.release(w.key, w.topic)
}

func (t *topic) publish(events []*spindlev1.Event) {
	after := t.head
	for _, event := range events {
		t.track(event)
	}
	t.deliver(after, events)
}

func (t *topic) deliver(after int64, events []*spindlev1.Event) {
	if len(t.readers) == 0 {
		return
	}
	next := update{after: after, events: events, busy: t.busy}
	for _, event := range events {
		next.bytes += proto.Size(event)
	}
	for reader := range t.readers {
		reader.offer(next, t.head)
	}
}

func (t *topic) track(event *spindlev1.Event) {
	t.head = max(t.head, event.GetSeq())
	switch kind := event.GetKind().(type) {
	case *spindlev1.Event_Delta:
		draft := t.draftOf(event)
		kind.Delta.Offset = int64(draft.text.Len())
		draft.text.WriteString(kind.Delta.GetText())
	case *spindlev1.Event_ItemCompleted:
		t.drafts = slices.DeleteFunc(t.drafts, func(d *draft) bool {
			id := d.first.GetDelta().GetItemId()
			return id == kind.ItemCompleted.GetId() || id == kind.ItemCompleted.GetToolResult().GetCallId()
		})
	case *spindlev1.Event_StepStarted, *spindlev1.Event_StepRetried, *spindlev1.Event_TurnStarted:
		t.drafts = nil
	}
	if !t.busy {
		t.drafts = nil
	}
}

func (t *topic) draftOf(event *spindlev1.Event) *draft {
	for _, d := range slices.Backward(t.drafts) {
		if d.continuedBy(event) {
			return d
		}
	}
	t.drafts = append(t.drafts, &draft{first: event})
	return t.drafts[len(t.drafts)-1]
}

// soFar brings a new reader level with those that have been there all along.
func (t *topic) soFar() update {
	catchUp := update{after: t.head, busy: t.busy}
	for _, d := range t.drafts {
		event := proto.CloneOf(d.first)
		event.GetDelta().Text = d.text.String()
		catchUp.events = append(catchUp.events, event)
	}
	return catchUp
}
