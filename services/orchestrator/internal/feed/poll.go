package feed

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	pollInterval = 500 * time.Millisecond
	pollTimeout  = 10 * time.Second
)

// Poll keeps up the followers of threads that are not loaded here, with one query for all of them, until ctx ends.
func (h *Hub) Poll(ctx context.Context) {
	chore.Every(ctx, pollInterval, func() { h.poll(ctx) })
}

func (h *Hub) poll(ctx context.Context) {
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
	heads, err := h.log.Heads(ctx, slices.Collect(maps.Keys(topics))...)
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
	case head.Seq > t.head:
		t.head, t.busy = head.Seq, head.Busy
		t.publish(nil)
	}
}
