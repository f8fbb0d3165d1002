// Package feed gives followers one ordered stream of a thread's events: from
// the log as far as they are behind, and from its session once they have caught
// up. A follower never slows a turn, and needs no session to be loaded.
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
	log    Log
	mu     sync.Mutex
	topics map[thread.Key]*topic
}

// NewHub returns a hub whose followers fall back on log.
func NewHub(log Log) *Hub { return &Hub{log: log, topics: map[thread.Key]*topic{}} }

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
	// While the topic is live a session here publishes to it. Otherwise it knows what the last poll found.
	live   bool
	head   int64
	busy   bool
	drafts []*draft
}

// A draft is the text so far of an item that is not complete.
type draft struct {
	first *spindlev1.Event
	text  strings.Builder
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
	}
}

// A Writer is a session's end of a feed. A thread has one at a time.
type Writer struct {
	hub   *Hub
	key   thread.Key
	topic *topic
}

// Writer opens a thread's feed, whose log ends at head.
func (h *Hub) Writer(key thread.Key, head int64, busy bool) *Writer {
	t := h.acquire(key)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.live, t.head, t.busy = true, head, busy
	t.publish(nil)
	return &Writer{hub: h, key: key, topic: t}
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

// Close leaves the followers to the hub's polling.
func (w *Writer) Close() {
	w.topic.mu.Lock()
	w.topic.live, w.topic.drafts = false, nil
	w.topic.mu.Unlock()
	w.hub.release(w.key, w.topic)
}

func (t *topic) publish(events []*spindlev1.Event) {
	next := update{after: t.head, events: events, busy: t.busy}
	for _, event := range events {
		t.track(event)
		if len(t.readers) > 0 {
			next.bytes += proto.Size(event)
		}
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
		if first, next := d.first.GetDelta(), event.GetDelta(); first.GetItemId() == next.GetItemId() && first.GetKind() == next.GetKind() {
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
