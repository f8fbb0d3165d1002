package scripted

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// writeSize is how much of a long reply is gathered for one write.
const writeSize = 64 << 10

type object = map[string]any

// A stream writes one reply. It holds events back until it must wait, so a
// reply that has no pause arrives at once.
type stream struct {
	w            http.ResponseWriter
	request      *Request
	organization string
	id           string

	pending  []byte
	sequence int
	// begun is set by the first event, sent by the first write, and over by the last.
	begun, sent, over bool

	output []object
	// message is the one that is open, if any, and text is what it has so far.
	message object
	text    strings.Builder
	phase   string
	// closing has what parts have added to the completed response.
	closing object
}

func newStream(w http.ResponseWriter, request *Request, organization string) *stream {
	return &stream{w: w, request: request, organization: organization, id: rand.Text()[:12], output: []object{}, closing: object{}}
}

func (s *stream) play(reply Reply) {
	for _, part := range reply {
		if part(s); s.over {
			return
		}
	}
	s.closeMessage()
	if _, set := s.closing["usage"]; !set {
		Usage(Tokens{Input: len(s.request.Body) / 4, Output: s.sequence})(s)
	}
	s.event("response.completed", object{"response": s.response("completed", s.closing)})
	s.end()
}

func (s *stream) response(status string, fields object) object {
	fields["id"], fields["object"], fields["model"] = "resp_"+s.id, "response", "scripted"
	fields["status"], fields["output"] = status, s.output
	return fields
}

func (s *stream) begin() {
	if !s.begun {
		s.begun = true
		s.w.Header().Set("Content-Type", "text/event-stream")
		s.event("response.created", object{"response": s.response("in_progress", object{})})
	}
}

func (s *stream) event(kind string, fields object) {
	s.begin()
	fields["type"], fields["sequence_number"] = kind, s.sequence
	s.sequence++
	s.pending = fmt.Appendf(s.pending, "event: %s\ndata: %s\n\n", kind, mustJSON(fields))
}

// deltas is event for the many pieces of the open item's text.
func (s *stream) deltas(kind string, fields object, pieces ...string) {
	fields["type"] = kind
	start := "event: " + kind + "\ndata: " + strings.TrimSuffix(mustJSON(fields), "}") + `,"sequence_number":`
	for _, piece := range pieces {
		s.pending = strconv.AppendInt(append(s.pending, start...), int64(s.sequence), 10)
		s.pending = gjson.AppendJSONString(append(s.pending, `,"delta":`...), piece)
		s.pending = append(s.pending, "}\n\n"...)
		s.sequence++
		if len(s.pending) >= writeSize {
			s.write()
		}
	}
}

// about adds to an event's fields the item that is open.
func (s *stream) about(item, fields object) object {
	fields["item_id"], fields["output_index"] = item["id"], len(s.output)
	return fields
}

func (s *stream) openItem(idPrefix string, item object) object {
	s.closeMessage()
	item["id"], item["status"] = s.newID(idPrefix), "in_progress"
	s.event("response.output_item.added", object{"output_index": len(s.output), "item": item})
	return item
}

func (s *stream) closeItem(item object) {
	item["status"] = "completed"
	s.event("response.output_item.done", object{"output_index": len(s.output), "item": item})
	s.output = append(s.output, item)
}

func (s *stream) newID(prefix string) string {
	return fmt.Sprintf("%s_%s_%d", prefix, s.id, s.sequence)
}

func (s *stream) say(pieces ...string) {
	if s.message == nil {
		item := object{"type": "message", "role": "assistant", "content": []object{}}
		if s.phase != "" {
			item["phase"] = s.phase
		}
		s.message = s.openItem("msg", item)
		s.event("response.content_part.added", s.about(s.message, object{"content_index": 0, "part": outputText("")}))
	}
	s.deltas("response.output_text.delta", s.about(s.message, object{"content_index": 0}), pieces...)
	for _, piece := range pieces {
		s.text.WriteString(piece)
	}
}

func (s *stream) closeMessage() {
	if s.message == nil {
		return
	}
	part := outputText(s.text.String())
	s.event("response.output_text.done", s.about(s.message, object{"content_index": 0, "text": part["text"]}))
	s.event("response.content_part.done", s.about(s.message, object{"content_index": 0, "part": part}))
	s.message["content"] = []object{part}
	s.closeItem(s.message)
	s.message = nil
	s.text.Reset()
}

func outputText(text string) object {
	return object{"type": "output_text", "text": text, "annotations": []object{}}
}

func (s *stream) write() {
	_, _ = s.w.Write(s.pending) //nolint:gosec // It is not HTML, and a client that has left needs no answer.
	s.pending, s.sent = s.pending[:0], true
}

// flush delivers the events so far. Before the first, it keeps even the headers back.
func (s *stream) flush() {
	if s.begun {
		s.write()
		_ = http.NewResponseController(s.w).Flush()
	}
}

// waitFor pauses the reply, and abandons it if the client leaves first.
func waitFor[T any](s *stream, signal <-chan T) {
	s.flush()
	select {
	case <-signal:
	case <-s.request.ctx.Done():
		s.over = true
	}
}

func (s *stream) end() {
	if !s.sent {
		s.w.Header().Set("Content-Length", strconv.Itoa(len(s.pending)))
	}
	s.write()
	s.over = true
}

func mustJSON(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("scripted: a reply cannot be written as JSON: %v", err))
	}
	return string(data)
}
