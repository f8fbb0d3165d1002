package console

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// heartbeat keeps proxies from closing a quiet stream.
	heartbeat = 15 * time.Second
	// streamLifetime ends a stream. The browser opens the next at once, and so has its session checked again, or renewed.
	streamLifetime = 30 * time.Minute
)

// streamThread sends server-sent events. It ends with a "refused" if trying again at once is of no use.
func streamThread(ctx context.Context, v *visit) error {
	after, err := strconv.ParseInt(cmp.Or(v.Header.Get("Last-Event-ID"), v.field("after")), 10, 64)
	if err != nil {
		return status.Error(codes.InvalidArgument, "after must be an event's seq")
	}
	v.w.Header().Set("Content-Type", "text/event-stream")
	v.w.Header().Set("X-Accel-Buffering", "no")
	n := newNarrator(v)
	if n.err = n.sendFrame("retry: 1000"); n.err == nil {
		n.follow(ctx, after)
	}
	return nil
}

func (n *narrator) follow(ctx context.Context, after int64) {
	lifetime := min(streamLifetime, time.Until(n.session.Until))
	if left := time.Until(n.session.RenewAt); left > 0 && n.session.RefreshToken != "" {
		lifetime = min(lifetime, left)
	}
	following, stop := context.WithTimeout(ctx, lifetime)
	var beating sync.WaitGroup
	defer beating.Wait()
	defer stop()
	beating.Go(func() { n.beat(following) })
	for events, err := range n.api.FollowBatches(following, n.threadID(), after) {
		n.fail(err)
		for _, event := range events {
			n.tell(ctx, event)
			after = max(after, event.GetSeq())
		}
		if n.flush(ctx, after); n.err != nil {
			break
		}
	}
	if code := status.Code(n.err); following.Err() == nil && code != codes.DeadlineExceeded && code != codes.Canceled {
		problem, _ := problemOf(n.err)
		_ = n.sendEvent("event: refused", problem.String()) // The stream ends either way.
	}
}

func (n *narrator) beat(ctx context.Context) {
	for tick := time.Tick(heartbeat); ; {
		select {
		case <-tick:
			_ = n.sendFrame(":") // A connection that is lost ends the request's context.
		case <-ctx.Done():
			return
		}
	}
}

func (n *narrator) sendEvent(header string, data any) error {
	encoded, err := json.Marshal(data)
	if err != nil {
		return err
	}
	return n.sendFrame(fmt.Sprintf("%s\ndata: %s", header, encoded))
}

func (n *narrator) sendFrame(frame string) error {
	n.sending.Lock()
	defer n.sending.Unlock()
	return n.send(frame + "\n\n")
}

func (n *narrator) flush(ctx context.Context, seq int64) {
	if n.stale && n.err == nil {
		page, err := n.standing(ctx)
		n.fail(err)
		n.draw("put", "", "standing", page)
	}
	if n.turnID != "" {
		n.patches = append(n.patches, patch{Op: "load", ID: "waterfall", Text: threadPath(n.threadID()) + "/turns/" + n.turnID + "/waterfall"})
	}
	if n.err == nil && len(n.patches) > 0 {
		n.err = n.sendEvent(fmt.Sprint("id: ", seq), n.patches)
	}
	n.patches, n.stale, n.turnID = nil, false, ""
}
