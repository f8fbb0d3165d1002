package scripted

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"
)

// A socket serves one WebSocket. As OpenAI's does, it remembers only its last response.
type socket struct {
	conn *websocket.Conn
	ctx  context.Context
	// status is that of a reply which is not a stream.
	status int

	lastID string
	// held has the input and the output of the last response.
	held []string
}

func (s *Server) serveSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	conn.SetReadLimit(maxRequestBytes)
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	frames := make(chan []byte)
	go func() {
		defer close(frames)
		defer cancel()
		for {
			_, frame, err := conn.Read(ctx)
			if err != nil {
				return
			}
			select {
			case frames <- frame:
			case <-ctx.Done():
			}
		}
	}()
	defer cancel()
	defer conn.CloseNow() //nolint:errcheck // The client hears of it either way.
	peer := &socket{conn: conn, ctx: ctx}
	for frame := range frames {
		if !peer.answer(s, r, frame) {
			return
		}
	}
}

// answer reports whether the socket is to stay open: any fault closes it.
func (s *socket) answer(server *Server, upgrade *http.Request, frame []byte) bool {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	request := &Request{Format: ResponsesSocket, URL: upgrade.URL, Header: upgrade.Header, Frame: frame, ctx: ctx}
	fields, held := gjson.ParseBytes(frame).Map(), s.held
	out := newStream(s, request, server)
	switch previous := fields["previous_response_id"].Str; {
	case fields["type"].Str != "response.create":
		request.Refusal = invalid("invalid_value", "A message's type must be \"response.create\".")
	case previous == "":
		held = nil
	case previous != s.lastID:
		out.play(Reply{invalid("previous_response_not_found", "Previous response with id %q not found.", previous).send})
		return false
	}
	for _, item := range fields["input"].Array() {
		held = append(held, item.Raw)
	}
	if input := fields["input"]; input.IsArray() {
		request.Body = slices.Concat(frame[:input.Index], []byte("["+strings.Join(held, ",")+"]"), frame[input.Index+len(input.Raw):])
	}
	if fields["generate"].Type == gjson.False {
		out.play(nil)
	} else {
		server.answer(request, out)
	}
	for _, item := range out.output {
		if item["arguments"] == "" {
			item["arguments"] = "{}" // A provider does not refuse what it wrote itself.
		}
		held = append(held, mustJSON(item))
	}
	s.lastID, s.held = out.responseID(), held
	return out.completed
}

// Header implements http.ResponseWriter, with WriteHeader and Write.
func (*socket) Header() http.Header { return http.Header{} }

func (s *socket) WriteHeader(status int) { s.status = status }

// Write sends each event's data as a frame, and an error's body as an event.
func (s *socket) Write(events []byte) (int, error) {
	if s.status != 0 {
		fault := json.RawMessage(cmp.Or(gjson.GetBytes(events, "error").Raw, mustJSON(object{"message": string(events)})))
		events = []byte("data: " + mustJSON(object{"type": "error", "status": s.status, "error": fault}))
	}
	for line := range bytes.Lines(events) {
		if data, ok := bytes.CutPrefix(line, []byte("data: ")); ok {
			if err := s.conn.Write(s.ctx, websocket.MessageText, bytes.TrimSpace(data)); err != nil {
				return 0, err
			}
		}
	}
	return len(events), nil
}
