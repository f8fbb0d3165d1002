package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"
)

const maxFrameBytes = 64 << 20

type object = map[string]any

// An appServer drives any number of threads over one WebSocket, in the app-server protocol.
type appServer struct {
	conn   *websocket.Conn
	lastID atomic.Int64
	// calls has a chan gjson.Result by request id, and turns a *hearing by thread id.
	calls, turns sync.Map
	// broken is closed when the reader ends, after it sets err.
	broken chan struct{}
	err    error
}

// A hearing gathers one turn's notifications. The reader owns it until it closes ended.
type hearing struct {
	outcome
	text  strings.Builder
	turn  gjson.Result
	ended chan struct{}
}

func dialAppServer(ctx context.Context, s *server) (driver, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	header := http.Header{}
	if s.key != "" {
		header.Set("Authorization", "Bearer "+s.key)
	}
	conn, _, err := websocket.Dial(ctx, "ws://"+s.address, &websocket.DialOptions{HTTPHeader: header}) //nolint:bodyclose // Dial closes it.
	if err != nil {
		return nil, err
	}
	conn.SetReadLimit(maxFrameBytes)
	a := &appServer{conn: conn, broken: make(chan struct{})}
	go func() {
		defer close(a.broken)
		a.err = a.read()
	}()
	_, err = a.call(ctx, "initialize", object{
		"clientInfo":   object{"name": "spindle_bench", "version": "1"},
		"capabilities": object{"experimentalApi": true},
	})
	if err == nil {
		err = a.send(ctx, object{"method": "initialized"})
	}
	if err != nil {
		a.close()
		return nil, err
	}
	return a, nil
}

func (a *appServer) close() {
	_ = a.conn.CloseNow() // The server may have closed it first.
	<-a.broken
}

func (a *appServer) startThread(ctx context.Context, th *thread) (string, error) {
	started, err := a.call(ctx, "thread/start", object{"cwd": th.dir, "model": cmp.Or(th.model, modelName), "sandbox": "workspace-write", "approvalPolicy": "never", "config": th.config})
	return started.Get("thread.id").Str, err
}

func (a *appServer) runTurn(ctx context.Context, threadID, prompt string) (outcome, error) {
	h := &hearing{ended: make(chan struct{})}
	a.turns.Store(threadID, h)
	input := []object{{"type": "text", "text": prompt, "text_elements": []object{}}}
	if _, err := a.call(ctx, "turn/start", object{"threadId": threadID, "input": input}); err != nil {
		return outcome{}, err
	}
	if _, err := await(ctx, a, h.ended); err != nil {
		return outcome{}, fmt.Errorf("wait for turn/completed: %w", err)
	}
	if status := h.turn.Get("status").Str; status != "completed" {
		return outcome{}, fmt.Errorf("the turn is %s: %s", status, h.turn.Get("error").Raw)
	}
	h.streamed = h.text.String()
	return h.outcome, nil
}

func (a *appServer) call(ctx context.Context, method string, params object) (gjson.Result, error) {
	id, replies := a.lastID.Add(1), make(chan gjson.Result, 1)
	a.calls.Store(id, replies)
	if err := a.send(ctx, object{"id": id, "method": method, "params": params}); err != nil {
		return gjson.Result{}, fmt.Errorf("%s: %w", method, err)
	}
	reply, err := await(ctx, a, replies)
	if err != nil {
		return gjson.Result{}, fmt.Errorf("%s: %w", method, err)
	}
	if refusal := reply.Get("error"); refusal.Exists() {
		return gjson.Result{}, fmt.Errorf("%s: %s", method, refusal.Raw)
	}
	return reply.Get("result"), nil
}

func (a *appServer) send(ctx context.Context, message object) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return a.conn.Write(ctx, websocket.MessageText, data)
}

func await[T any](ctx context.Context, a *appServer, signal <-chan T) (value T, err error) {
	select {
	case value = <-signal:
	case <-a.broken:
		err = a.err
	case <-ctx.Done():
		err = ctx.Err()
	}
	return value, err
}

// read ends when the connection does. It has no context, which would cost something with every frame.
func (a *appServer) read() error {
	var frame bytes.Buffer
	for {
		_, reader, err := a.conn.Reader(context.Background())
		if err != nil {
			return err
		}
		frame.Reset()
		if _, err := frame.ReadFrom(reader); err != nil {
			return err
		}
		a.deliver(gjson.Parse(frame.String()))
	}
}

func (a *appServer) deliver(message gjson.Result) {
	switch method := message.Get("method").Str; method {
	case "":
		if replies, ok := a.calls.LoadAndDelete(message.Get("id").Int()); ok {
			replies.(chan gjson.Result) <- message
		}
	case "item/agentMessage/delta", "item/completed", "turn/completed":
		a.hear(method, message.Get("params"))
	}
}

func (a *appServer) hear(method string, params gjson.Result) {
	threadID := params.Get("threadId").Str
	running, ok := a.turns.Load(threadID)
	if !ok {
		return
	}
	switch h := running.(*hearing); method {
	case "item/agentMessage/delta":
		h.text.WriteString(params.Get("delta").Str)
		h.deltas++
	case "item/completed":
		if params.Get("item.type").Str == "agentMessage" {
			h.answer = params.Get("item.text").Str
		}
	case "turn/completed":
		h.turn = params.Get("turn")
		a.turns.Delete(threadID)
		close(h.ended)
	}
}
