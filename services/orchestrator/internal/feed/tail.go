package feed

import (
	"context"

	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const loadBacklog = 1024

// Tail sends another node all that a thread's session here publishes, beginning with the text of its
// unfinished items. It returns when the session ends, or at once if there is none.
func (h *Hub) Tail(ctx context.Context, key thread.Key, send func(*clusterv1.TailResponse) error) error {
	r := &Reader{hub: h, key: key, topic: h.acquire(key), signal: make(chan struct{}, 1)}
	defer r.Close()
	r.topic.mu.Lock()
	live, session := r.topic.live, r.topic.session
	if live {
		r.topic.readers[r] = struct{}{}
		r.taken = []update{r.topic.soFar()}
	}
	r.topic.mu.Unlock()
	if !live {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(session, cancel)()
	for {
		for _, next := range r.taken {
			if err := send(&clusterv1.TailResponse{After: next.after, Events: next.events, Busy: next.busy}); err != nil {
				return err
			}
		}
		if err := r.await(ctx); err != nil {
			return nil // The session or the caller has gone, and all has been sent.
		}
	}
}

// Loads tells another node of each thread that is loaded here, until ctx ends. It drops
// the notices that are not taken in time, for which that node's polling makes up.
func (h *Hub) Loads(ctx context.Context, send func(thread.Key) error) error {
	notices := make(chan thread.Key, loadBacklog)
	h.listeners.Store(notices, nil)
	defer h.listeners.Delete(notices)
	for {
		select {
		case key := <-notices:
			if err := send(key); err != nil {
				return err
			}
		case <-ctx.Done():
			return nil
		}
	}
}

func (h *Hub) tellOfLoad(key thread.Key) {
	for notices := range h.listeners.Range {
		select {
		case notices.(chan thread.Key) <- key:
		default:
		}
	}
}
