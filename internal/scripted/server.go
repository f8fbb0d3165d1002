// Package scripted is a model that says what it is told to: a real server of
// every API that the sampler speaks, driven by a Go function or by a script in TOML.
//
//	model := httptest.NewServer(&scripted.Server{Respond: func(r *scripted.Request) scripted.Reply {
//		if r.Step() == 0 {
//			return scripted.Reply{scripted.Command("go test ./...")}
//		}
//		return scripted.Reply{scripted.Text("It printed: " + r.LastOutput())}
//	}})
//	provider := scripted.Messages.Provider(model.URL)
//
// Requests read, and replies are written, in the same way whatever the Format.
package scripted

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
)

const maxRequestBytes = 512 << 20

// A Server tells formats apart by the end of a request's path.
type Server struct {
	// Respond is called concurrently, for each request that is not refused.
	Respond func(*Request) Reply
	// Lax skips the checks that real providers make. A request is then parsed
	// only if Respond asks for a part of it.
	Lax bool
	// Organization seals encrypted reasoning. A strict server refuses any other's.
	Organization string
	// Recorder, if set, is given every request to the model, refused ones too. A prewarm is not one.
	Recorder *Recorder
	// ContextWindow, if set, is the most Tokens that a request may have. A larger one is refused, even if Lax is set.
	ContextWindow int
	// CutAt, if set, is the most input that a reply reports, as if the server had cut the rest in silence.
	CutAt int
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case strings.HasSuffix(r.URL.Path, "/responses") && strings.EqualFold(r.Header.Get("Upgrade"), "websocket"):
		s.serveSocket(w, r)
		return
	case strings.HasSuffix(r.URL.Path, "/models") && r.Method == http.MethodGet:
		_, _ = io.WriteString(w, `{"object":"list","data":[]}`) // A client that has left needs no answer.
		return
	}
	request, err := readRequest(w, r)
	switch {
	case request.Format == "":
		request.Refusal = &Refusal{Status: http.StatusNotFound, Code: "unknown_url", Message: "The scripted model serves POST /responses, /chat/completions and /messages."}
	case err != nil:
		request.Refusal = invalid("", "The request could not be read: %v.", err)
	}
	s.answer(request, newStream(w, request, s))
}

func (s *Server) answer(request *Request, out *stream) {
	if request.Refusal == nil && !s.Lax {
		request.Refusal = check(request, s.Organization)
	}
	if request.Refusal == nil && s.ContextWindow > 0 && request.Tokens() > s.ContextWindow {
		request.Refusal = overflow(request, s.ContextWindow)
	}
	if s.Recorder != nil {
		s.Recorder.add(request)
	}
	if request.Refusal != nil {
		out.play(Reply{request.Refusal.send})
		return
	}
	out.play(s.Respond(request))
}

func overflow(r *Request, window int) *Refusal {
	if r.Format == Messages {
		return invalid("context_length_exceeded", "%d tokens > %d maximum", r.Tokens(), window)
	}
	return invalid("context_length_exceeded", "This model's maximum context length is %d tokens. However, your messages resulted in %d tokens.", window, r.Tokens())
}

func readRequest(w http.ResponseWriter, r *http.Request) (*Request, error) {
	body := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), maxRequestBytes)+bytes.MinRead))
	_, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	return &Request{Format: formatOf(r), URL: r.URL, Header: r.Header, Body: body.Bytes(), ctx: r.Context()}, err
}

// Echo answers with the user's last message.
func Echo(r *Request) Reply {
	return Reply{Text("The scripted model heard: " + r.UserText())}
}

// Sequence gives the nth request the nth reply, and refuses any beyond the last.
func Sequence(replies ...Reply) func(*Request) Reply {
	var served atomic.Int64
	return func(*Request) Reply {
		if n := served.Add(1); n <= int64(len(replies)) {
			return replies[n-1]
		}
		return Reply{invalid("", "The scripted model has only %d replies.", len(replies)).send}
	}
}
