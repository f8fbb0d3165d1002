package feed

import (
	"context"
	"slices"

	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// Siblings are the other orchestrators.
type Siblings interface {
	// Owners returns the owner's address for each of the threads that one of them has.
	Owners(ctx context.Context, keys ...thread.Key) (map[thread.Key]string, error)
	// Tail hands on what Hub.Tail sends there, until the stream ends.
	Tail(ctx context.Context, address string, key thread.Key, take func(*clusterv1.TailResponse))
}

// An upstream is a topic's one stream from its thread's owner.
type upstream struct {
	address string
	stop    context.CancelFunc
}

// LoadedAt takes a sibling's word that it has just loaded a thread.
func (h *Hub) LoadedAt(address string, key thread.Key) {
	h.mu.Lock()
	t := h.topics[key]
	h.mu.Unlock()
	if t != nil {
		h.relay(key, t, address, true)
	}
}

// relay makes sure that a topic with followers tails an owner. A stream from before a load may be about to end.
func (h *Hub) relay(key thread.Key, t *topic, address string, afresh bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	if h.polling == nil || t.live || t.users == 0 || !afresh && t.upstream != nil && t.upstream.address == address {
		return
	}
	t.dropUpstream()
	ctx, stop := context.WithCancel(h.polling)
	source := &upstream{address: address, stop: stop}
	t.upstream = source
	siblings := h.siblings
	h.relays.Go(func() {
		siblings.Tail(ctx, address, key, func(next *clusterv1.TailResponse) { t.relayed(source, next) })
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.upstream == source {
			t.dropUpstream()
		}
	})
}

// dropUpstream needs the topic's mutex held.
func (t *topic) dropUpstream() {
	if t.upstream != nil {
		t.upstream.stop()
		t.upstream = nil
	}
}

// relayed publishes what is new in an owner's update. The topic may be ahead of it, from a poll or an earlier stream.
func (t *topic) relayed(source *upstream, next *clusterv1.TailResponse) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.upstream != source {
		return
	}
	position := next.GetAfter()
	if position > t.head {
		t.head = position
		t.drafts = slices.DeleteFunc(t.drafts, func(d *draft) bool { return !slices.ContainsFunc(next.GetEvents(), d.continuedBy) })
	}
	var fresh []*spindlev1.Event
	for _, event := range next.GetEvents() {
		if position >= t.head {
			fresh = append(fresh, event)
		}
		position = max(position, event.GetSeq())
	}
	if position >= t.head {
		t.busy = next.GetBusy()
		t.publishRelayed(fresh)
	}
}

func (t *topic) publishRelayed(events []*spindlev1.Event) {
	after := t.head
	events = slices.DeleteFunc(events, func(event *spindlev1.Event) bool {
		if event.GetDelta() != nil && !t.trim(event) {
			return true
		}
		t.track(event)
		return false
	})
	t.deliver(after, events)
}

// trim cuts a delta down to the text that comes next, and reports whether it has any.
func (t *topic) trim(event *spindlev1.Event) bool {
	delta, known := event.GetDelta(), int64(0)
	if i := slices.IndexFunc(t.drafts, func(d *draft) bool { return d.continuedBy(event) }); i >= 0 {
		known = int64(t.drafts[i].text.Len())
	}
	repeated := known - delta.GetOffset()
	if repeated < 0 || repeated > 0 && repeated >= int64(len(delta.GetText())) {
		return false
	}
	delta.Text = delta.GetText()[repeated:]
	return true
}
