package codex_test

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/e2e/rig"
)

type object = map[string]any

// A peer is a client of the protocol. It reads only while it waits for something.
type peer struct {
	t      *testing.T
	socket *websocket.Conn
	judge  *judge
	lastID int
	// heard has every message so far, and unclaimed those that no wait has returned.
	heard, unclaimed []gjson.Result
}

func dial(ctx context.Context, address, key string) (*websocket.Conn, int, error) {
	socket, response, err := websocket.Dial(ctx, "ws://"+address, &websocket.DialOptions{ //nolint:bodyclose // Dial closes it.
		HTTPHeader: http.Header{"Authorization": {"Bearer " + key}},
	})
	if response == nil {
		return nil, 0, err
	}
	if err == nil {
		socket.SetReadLimit(-1)
	}
	return socket, response.StatusCode, err
}

func (w *world) stranger() *peer {
	w.t.Helper()
	socket, _, err := dial(w.t.Context(), w.dev.Address, w.dev.Key)
	must(w.t, err)
	p := &peer{t: w.t, socket: socket, judge: newJudge(w.t)}
	w.t.Cleanup(p.leave)
	return p
}

func (w *world) connect(muted ...string) *peer {
	w.t.Helper()
	p := w.stranger()
	p.call("initialize", object{
		"clientInfo": object{"name": "test", "version": "1"}, "capabilities": object{"experimentalApi": true, "optOutNotificationMethods": muted},
	})
	p.send(object{"method": "initialized"})
	return p
}

func (p *peer) leave() { _ = p.socket.CloseNow() }

func (p *peer) sendRaw(frame string) {
	p.t.Helper()
	p.judge.fromClient(gjson.Parse(frame))
	must(p.t, p.socket.Write(p.t.Context(), websocket.MessageText, []byte(frame)))
}

func (p *peer) send(message object) {
	p.t.Helper()
	frame, err := json.Marshal(message)
	must(p.t, err)
	p.sendRaw(string(frame))
}

// request returns its id as JSON.
func (p *peer) request(method string, params any) string {
	p.t.Helper()
	p.lastID++
	p.send(object{"id": p.lastID, "method": method, "params": params})
	return strconv.Itoa(p.lastID)
}

func (p *peer) wait(what string, matches func(gjson.Result) bool) gjson.Result {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), rig.Patience)
	defer cancel()
	for i := 0; ; i++ {
		if i == len(p.unclaimed) {
			_, frame, err := p.socket.Read(ctx)
			if err != nil {
				p.t.Fatalf("waiting for %s: %v\nthe last messages were %.600s", what, err, p.heard[max(0, len(p.heard)-12):])
			}
			message := gjson.ParseBytes(frame)
			p.judge.fromGateway(message)
			p.heard, p.unclaimed = append(p.heard, message), append(p.unclaimed, message)
		}
		if message := p.unclaimed[i]; matches(message) {
			p.unclaimed = slices.Delete(p.unclaimed, i, i+1)
			return message
		}
	}
}

func (p *peer) response(id string) gjson.Result {
	p.t.Helper()
	return p.wait("response "+id, func(m gjson.Result) bool { return m.Get("id").Raw == id && !m.Get("method").Exists() })
}

func (p *peer) call(method string, params any) gjson.Result {
	p.t.Helper()
	response := p.response(p.request(method, params))
	if !response.Get("result").Exists() {
		p.t.Fatalf("%s failed: %s", method, response.Raw)
	}
	return response.Get("result")
}

// refused checks that a call fails for a reason, and returns the error.
func (p *peer) refused(method string, params any, reason string) gjson.Result {
	p.t.Helper()
	failure := p.response(p.request(method, params)).Get("error")
	contains(p.t, method+"'s error", failure.Get("message").Str, reason)
	return failure
}

// await returns a notification or a request whose parameters have these values, each after its path.
func (p *peer) await(method string, having ...string) gjson.Result {
	p.t.Helper()
	return p.wait(method+" "+strings.Join(having, " "), func(m gjson.Result) bool {
		for pair := range slices.Chunk(having, 2) {
			if m.Get("params."+pair[0]).String() != pair[1] {
				return false
			}
		}
		return m.Get("method").Str == method
	})
}

func (p *peer) reply(request gjson.Result, result object) {
	p.t.Helper()
	p.send(object{"id": request.Get("id").Value(), "result": result})
}

func (p *peer) startThread(params object) string {
	p.t.Helper()
	return p.call("thread/start", params).Get("thread.id").Str
}

func words(text string) []object { return []object{{"type": "text", "text": text}} }

func (p *peer) startTurn(thread, prompt string) string {
	p.t.Helper()
	return p.call("turn/start", object{"threadId": thread, "input": words(prompt)}).Get("turn.id").Str
}

// end waits for a turn to end, and returns it.
func (p *peer) end(turn string) gjson.Result {
	p.t.Helper()
	return p.await("turn/completed", "turn.id", turn).Get("params.turn")
}

// answer waits for a turn to be completed, and returns its last message.
func (p *peer) answer(turn string) string {
	p.t.Helper()
	ended := p.end(turn)
	if ended.Get("status").Str != "completed" {
		p.t.Fatalf("the turn was not completed: %s", ended.Raw)
	}
	return ended.Get("items.0.text").Str
}

func (p *peer) ask(thread, prompt string) string {
	p.t.Helper()
	return p.answer(p.startTurn(thread, prompt))
}

// item waits for an item of a turn to be completed, and returns it.
func (p *peer) item(turn, kind string) gjson.Result {
	p.t.Helper()
	return p.await("item/completed", "turnId", turn, "item.type", kind).Get("params.item")
}

// pages follows a list's cursors to its end, and returns a field of each entry.
func (p *peer) pages(method string, params object, field string) (values []string) {
	p.t.Helper()
	for {
		page := p.call(method, params)
		for _, entry := range page.Get("data").Array() {
			values = append(values, entry.Get(field).String())
		}
		if params["cursor"] = page.Get("nextCursor").Str; params["cursor"] == "" {
			return values
		}
	}
}

// story lists what was heard since a point, with a line for each run of alike messages.
func (p *peer) story(since int) string {
	var lines []string
	for _, message := range p.heard[since:] {
		method, detail := message.Get("method").Str, message.Get("params.item.type").Str+message.Get("params.status.type").Str
		if method == "" {
			method = "response"
		}
		lines = append(lines, strings.TrimSpace(method+" "+detail))
	}
	return strings.Join(slices.Compact(lines), "\n")
}
