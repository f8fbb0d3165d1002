package scripted

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	"github.com/tidwall/gjson"
)

// writeSize is how much of a long reply is gathered for one write.
const writeSize = 64 << 10

type object = map[string]any

// A speaker puts a reply into the events of one API.
type speaker interface {
	begin()
	// say adds to the open message, or opens one.
	say(pieces []string)
	endMessage()
	// think is given the summary, which is empty if it is redacted.
	think(summary string)
	call(c call)

	complete()
	incomplete(reason string)
	streamError(code, message string)
	// errorBody is what comes with a status other than 200.
	errorBody(status int, code, message string) object
}

type call struct {
	id, namespace, name, input string
	// A partial call is begun and never finished.
	freeform, partial bool
}

// A stream writes one reply. It holds events back until it must wait, so a
// reply that has no pause arrives at once.
type stream struct {
	w       http.ResponseWriter
	request *Request
	server  *Server
	speaker speaker
	id      string

	pending  []byte
	sequence int
	// begun is set by the first event, sent by the first write, and over by the last.
	begun, sent, over bool
	// completed is set if the reply was played to its end, and output then has a Responses reply's items.
	completed bool
	output    []object

	phase              string
	tokens             *Tokens
	noUsage, continues bool
}

func newStream(w http.ResponseWriter, request *Request, server *Server) *stream {
	s := &stream{w: w, request: request, server: server, id: rand.Text()[:12], output: []object{}}
	switch request.Format {
	case Chat:
		s.speaker = &chatSpeaker{stream: s}
	case Messages:
		s.speaker = &messagesSpeaker{stream: s}
	default:
		s.speaker = &responsesSpeaker{stream: s}
	}
	return s
}

func (s *stream) play(reply Reply) {
	for _, part := range reply {
		if part(s); s.over {
			return
		}
	}
	s.speak().complete()
	s.completed = true
	s.end()
}

// speak begins the stream if nothing has yet.
func (s *stream) speak() speaker {
	if !s.begun {
		s.begun = true
		s.w.Header().Set("Content-Type", "text/event-stream")
		s.speaker.begin()
	}
	return s.speaker
}

// usage is what the reply reports, and nil if it reports none.
func (s *stream) usage() *Tokens {
	if s.noUsage {
		return nil
	}
	input := s.request.Tokens()
	return cmp.Or(s.tokens, &Tokens{Input: min(input, cmp.Or(s.server.CutAt, input)), Output: s.sequence})
}

// openAIUsage is usage in the form of OpenAI, whose APIs have their own words for input and output.
func (s *stream) openAIUsage(input, output string) object {
	t := s.usage()
	if t == nil {
		return nil
	}
	return object{
		input: t.Input, input + "_details": object{"cached_tokens": t.Cached, "cache_write_tokens": t.CacheWrite},
		output: t.Output, output + "_details": object{"reasoning_tokens": t.Reasoning},
		"total_tokens": t.Input + t.Output,
	}
}

// event sends one that has its type both as its name and among its fields.
func (s *stream) event(kind string, fields object) {
	fields["type"] = kind
	s.sequence++
	s.pending = fmt.Appendf(s.pending, "event: %s\ndata: %s\n\n", kind, mustJSON(fields))
}

// deltas sends an event for each of the many pieces of a text, quickly. Each is
// what start appends, the piece as a JSON string, and then end.
func (s *stream) deltas(start func([]byte) []byte, end string, pieces []string) {
	for _, piece := range pieces {
		s.pending = append(append(gjson.AppendJSONString(start(s.pending), piece), end...), "\n\n"...)
		s.sequence++
		if len(s.pending) >= writeSize {
			s.write()
		}
	}
}

func fixed(start string) func([]byte) []byte {
	return func(to []byte) []byte { return append(to, start...) }
}

func (s *stream) newID(prefix string) string {
	return fmt.Sprintf("%s_%s_%d", prefix, s.id, s.sequence)
}

// sign makes a signature that holds only for this organization and this text.
func (s *stream) sign(text string) string {
	return seal(s.server.Organization, text, s.newID("thought"))
}

func (s *stream) write() {
	_, _ = s.w.Write(s.pending) // A client that has left needs no answer.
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
