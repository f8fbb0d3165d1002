package scripted

import (
	"fmt"
	"maps"
	"net/http"
)

// Status answers with this status, these headers and this body in place of a
// stream. Only pauses may come before it.
func Status(status int, header http.Header, body string) Part {
	return func(s *stream) {
		if s.begun {
			panic("scripted: Status comes after the stream has begun")
		}
		maps.Copy(s.w.Header(), header)
		s.w.WriteHeader(status)
		s.pending = []byte(body)
		s.end()
	}
}

// Fail is Status with an error in the format's own form. The code is one of OpenAI's, and may be empty.
func Fail(status int, code, message string) Part {
	return func(s *stream) {
		Status(status, http.Header{"Content-Type": {"application/json"}}, mustJSON(s.speaker.errorBody(status, code, message)))(s)
	}
}

// Header sets a header of the response, such as Retry-After before Fail.
func Header(name, value string) Part { return func(s *stream) { s.w.Header().Set(name, value) } }

// StreamError ends a stream, whose status is 200, with a failed response.
func StreamError(code, message string) Part {
	return func(s *stream) {
		s.speak().streamError(code, message)
		s.end()
	}
}

// Incomplete ends a stream for a reason such as "max_output_tokens" or "content_filter".
func Incomplete(reason string) Part {
	return func(s *stream) {
		s.speak().incomplete(reason)
		s.end()
	}
}

// PartialCall starts a function call and never finishes it. A fault should follow.
func PartialCall(name, arguments string) Part {
	return func(s *stream) {
		s.speak().call(call{id: s.newID("call"), name: name, input: arguments, partial: true})
	}
}

// Cut closes the stream cleanly, with no final event.
func Cut() Part {
	return func(s *stream) {
		s.speak()
		s.end()
	}
}

// Drop delivers what came before it, and breaks the connection.
func Drop() Part {
	return func(s *stream) {
		s.flush()
		panic(http.ErrAbortHandler)
	}
}

// Silence keeps the stream open and says nothing more.
func Silence() Part {
	return func(s *stream) {
		s.speak()
		Hold(nil)(s)
	}
}

// Events sends each string as the data of one event. Follow it with Cut if it has the final one.
func Events(data ...string) Part {
	return func(s *stream) {
		s.speak()
		for _, event := range data {
			s.pending = fmt.Appendf(s.pending, "data: %s\n\n", event)
		}
	}
}

// Raw sends bytes as they are. As a reply's first part, it is the start of the stream.
func Raw(wire string) Part {
	return func(s *stream) {
		s.begun = true
		s.w.Header().Set("Content-Type", "text/event-stream")
		s.pending = append(s.pending, wire...)
	}
}
