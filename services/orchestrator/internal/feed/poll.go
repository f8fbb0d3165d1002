package feed

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	pollInterval = 500 * time.Millisecond
	// hastePause lets a crowd of new followers share a query.
	hastePause  = 10 * time.Millisecond
	pollTimeout = 10 * time.Second
)

// Poll keeps up the followers of threads that are not loaded here, until ctx ends: it
// tails those threads' owners, and reads the log's ends in case an owner says nothing.
func (h *Hub) Poll(ctx context.Context, siblings Siblings) {
	h.pollWithin(ctx, siblings)
	defer h.relays.Wait()
	defer h.pollWithin(nil, nil) //nolint:staticcheck // No context is the sign that no relay may start.
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			h.poll(ctx, siblings, true)
		case <-h.followed:
			h.poll(ctx, siblings, false)
			time.Sleep(hastePause)
		case <-ctx.Done():
			return
		}
	}
}

func (h *Hub) pollWithin(ctx context.Context, siblings Siblings) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.polling, h.siblings = ctx, siblings
}

// hasten has the owners looked up now.
func (h *Hub) hasten() {
	select {
	case h.followed <- struct{}{}:
	default:
	}
}

func (h *Hub) poll(ctx context.Context, siblings Siblings, readHeads bool) {
	h.mu.Lock()
	topics := maps.Clone(h.topics)
	h.mu.Unlock()
	maps.DeleteFunc(topics, func(_ thread.Key, t *topic) bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		return t.live
	})
	if len(topics) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	keys := slices.Collect(maps.Keys(topics))
	owners, _ := siblings.Owners(ctx, keys...) // The heads make up for them.
	for key, address := range owners {
		h.relay(key, topics[key], address, false)
	}
	if !readHeads {
		return
	}
	heads, err := h.log.Heads(ctx, keys...)
	if err != nil {
		return // Followers wait through an outage.
	}
	for key, t := range topics {
		head, exists := heads[key]
		t.polled(head, exists)
	}
}

func (t *topic) polled(head thread.Head, exists bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.live:
	case !exists:
		for reader := range t.readers {
			reader.offer(update{gone: true}, 0)
		}
	case head.Seq > t.head && (t.upstream == nil || t.polledHead > t.head): // An upstream has until the next poll.
		t.head, t.busy, t.drafts = head.Seq, head.Busy, nil
		t.dropUpstream()
		t.publish(nil)
	}
	t.polledHead = head.Seq
}
