package client

import (
	"context"
	"errors"
	"io"
	"iter"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Follow yields a thread's stored events after a sequence number, once and in
// order, and then new ones as they happen. If the stream breaks, it resumes.
// An item's deltas never repeat text, and never skip any, though they may stop
// short of the completed item's.
//
// It goes on until the caller stops, or else ends with an error: the server's,
// ctx's, or UNAVAILABLE once the client's patience has run out.
func (c *Client) Follow(ctx context.Context, threadID string, after int64) iter.Seq2[*spindlev1.Event, error] {
	return func(yield func(*spindlev1.Event, error) bool) {
		for events, err := range c.FollowBatches(ctx, threadID, after) {
			for _, event := range events {
				if !yield(event, nil) {
					return
				}
			}
			if err != nil {
				yield(nil, err)
			}
		}
	}
}

// FollowBatches is Follow, with the events that arrived together in one batch.
func (c *Client) FollowBatches(ctx context.Context, threadID string, after int64) iter.Seq2[[]*spindlev1.Event, error] {
	return func(yield func([]*spindlev1.Event, error) bool) {
		at := &cursor{seq: after, seen: map[draft]int64{}}
		wait := outage{patience: c.patience}
		for {
			err := c.stream(ctx, threadID, at, &wait, func(events []*spindlev1.Event) bool { return yield(events, nil) })
			if err == nil {
				return
			}
			if !wait.sitOut(ctx, err) {
				yield(nil, err)
				return
			}
		}
	}
}

// stream reads one stream. It returns nil only if yield stops it.
func (c *Client) stream(ctx context.Context, threadID string, at *cursor, wait *outage, yield func([]*spindlev1.Event) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.Threads.FollowEvents(ctx, &spindlev1.FollowEventsRequest{ThreadId: threadID, After: at.seq})
	if err != nil {
		return err
	}
	for opened := time.Now(); ; {
		batch, err := stream.Recv()
		// A stream that is accepted and then breaks at once is no sign of health, but a quiet one that lasts is.
		if headers, _ := stream.Header(); err == nil || headers != nil && time.Since(opened) > longestPause {
			wait.end()
		}
		if errors.Is(err, io.EOF) {
			return status.Error(codes.Unavailable, "the server ended the stream")
		}
		if err != nil {
			return err
		}
		news := slices.DeleteFunc(batch.GetEvents(), func(event *spindlev1.Event) bool { return !at.advance(event) })
		if len(news) > 0 && !yield(news) {
			return nil
		}
	}
}

// A cursor is how far a follower has come, in the log and in each item that is not complete.
type cursor struct {
	seq  int64
	seen map[draft]int64
}

type draft struct {
	itemID  string
	kind    spindlev1.DeltaKind
	attempt int32
}

// advance cuts from an event what has been seen, and reports whether anything is left.
func (c *cursor) advance(event *spindlev1.Event) bool {
	if delta := event.GetDelta(); delta != nil {
		return c.trim(delta)
	}
	c.seq = max(c.seq, event.GetSeq())
	switch kind := event.GetKind().(type) {
	case *spindlev1.Event_ItemCompleted:
		maps.DeleteFunc(c.seen, func(d draft, _ int64) bool {
			return d.itemID == kind.ItemCompleted.GetId() || d.itemID == kind.ItemCompleted.GetToolResult().GetCallId()
		})
	case *spindlev1.Event_TurnEnded:
		clear(c.seen)
	}
	return true
}

func (c *cursor) trim(delta *spindlev1.Delta) bool {
	key := draft{delta.GetItemId(), delta.GetKind(), delta.GetAttempt()}
	seen := c.seen[key]
	repeated := seen - delta.GetOffset()
	if repeated < 0 || repeated >= int64(len(delta.GetText())) {
		return false
	}
	delta.Offset, delta.Text = seen, delta.GetText()[repeated:]
	c.seen[key] = seen + int64(len(delta.GetText()))
	return true
}
