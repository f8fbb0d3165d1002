package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/feed"
)

const (
	// heartbeat keeps proxies from closing a quiet stream.
	heartbeat = 15 * time.Second
	// writeTimeout drops a follower that reads nothing at all. It can come back with its cursor.
	writeTimeout = 2 * time.Minute
)

// serveEvents is FollowEvents as server-sent events.
func (s *server) serveEvents(w http.ResponseWriter, r *http.Request) error {
	request, err := followRequest(r)
	if err == nil {
		err = accept(r.Context(), request)
	}
	if err != nil {
		return err
	}
	reader, err := s.Feeds.Follow(r.Context(), caller.Thread(r.Context(), request.GetThreadId()), request.GetAfter())
	if err != nil {
		return err
	}
	defer reader.Close()
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")

	var frames bytes.Buffer
	for flush(w, &frames) == nil && err == nil && (!request.GetUntilIdle() || !reader.Idle()) {
		if err = nextFrames(r.Context(), reader, &frames); err != nil {
			_ = writeFrame(&frames, "error", 0, toStatus(r.Context(), s.Logger, err).Proto())
		}
	}
	return nil
}

func followRequest(r *http.Request) (_ *spindlev1.FollowEventsRequest, err error) {
	query := r.URL.Query()
	request := &spindlev1.FollowEventsRequest{ThreadId: r.PathValue("thread_id")}
	// A browser that reconnects keeps its URL, so its header must win.
	if request.After, err = strconv.ParseInt(cmp.Or(r.Header.Get("Last-Event-ID"), query.Get("after"), "0"), 10, 64); err != nil {
		return nil, fault.Invalid("after", "it must be an event's seq")
	}
	if request.UntilIdle, err = strconv.ParseBool(cmp.Or(query.Get("until_idle"), "false")); err != nil {
		return nil, fault.Invalid("until_idle", "it must be true or false")
	}
	for name := range query {
		if name != "after" && name != "until_idle" {
			return nil, fault.Invalid(strconv.QuoteToASCII(name), "there is no such parameter: use after and until_idle")
		}
	}
	return request, nil
}

func nextFrames(ctx context.Context, reader *feed.Reader, frames *bytes.Buffer) error {
	quiet, cancel := context.WithTimeout(ctx, heartbeat)
	defer cancel()
	if err := ctx.Err(); err != nil { // The reader would go on for as long as it has events at hand.
		return err
	}
	events, err := reader.Next(quiet)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		frames.WriteString(":\n\n")
		return nil
	}
	for _, event := range events {
		message := event.ProtoReflect()
		kind := message.WhichOneof(message.Descriptor().Oneofs().ByName("kind"))
		name := "unknown" // A newer release wrote it.
		if kind != nil {
			name = string(kind.Name())
		}
		err = errors.Join(err, writeFrame(frames, name, event.GetSeq(), event))
	}
	return err
}

func writeFrame(frames *bytes.Buffer, name string, seq int64, message proto.Message) error {
	data, err := jsonOutput.Marshal(message)
	if err != nil {
		return err
	}
	if seq > 0 {
		fmt.Fprintf(frames, "id: %d\n", seq)
	}
	fmt.Fprintf(frames, "event: %s\ndata: %s\n\n", name, data)
	return nil
}

func flush(w http.ResponseWriter, frames *bytes.Buffer) error {
	control := http.NewResponseController(w)
	if err := control.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return err
	}
	if _, err := frames.WriteTo(w); err != nil {
		return err
	}
	return control.Flush()
}
