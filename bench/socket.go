package main

import (
	"bytes"
	"context"
	"net/http"

	"github.com/coder/websocket"

	"github.com/spindle/spindle/internal/scripted"
)

// serveSocket answers Responses over a WebSocket, where a request has only what the last one lacked.
func (m *model) serveSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer conn.CloseNow() //nolint:errcheck // The client hears of it either way.
	conn.SetReadLimit(-1)
	ctx := context.WithoutCancel(r.Context())
	var (
		prompt []byte
		held   int
	)
	for {
		_, frame, err := conn.Read(ctx)
		if err != nil {
			return
		}
		if !bytes.Contains(frame, []byte(`"previous_response_id"`)) {
			held = 0
		}
		if held += len(frame); promptIn(frame) != nil {
			prompt = promptIn(frame)
		}
		var reply []byte
		if bytes.Contains(frame, []byte(`"generate":false`)) {
			reply = render(scripted.ResponsesSocket, nil)
		} else if reply, _ = m.next(prompt, held); reply == nil {
			return
		}
		for line := range bytes.Lines(reply) {
			if event, isData := bytes.CutPrefix(line, []byte("data: ")); isData && conn.Write(ctx, websocket.MessageText, bytes.TrimSpace(event)) != nil {
				return
			}
		}
	}
}
