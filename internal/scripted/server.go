// Package scripted is a model that says what it is told to: a real server of
// OpenAI's Responses API, driven by a Go function or by a script in TOML.
//
//	model := httptest.NewServer(&scripted.Server{Respond: func(r *scripted.Request) scripted.Reply {
//		if r.Step() == 0 {
//			return scripted.Reply{scripted.Command("go test ./...")}
//		}
//		return scripted.Reply{scripted.Text("It printed: " + r.LastOutput())}
//	}})
package scripted

import (
	"bytes"
	"net/http"
	"strings"
	"sync/atomic"
)

const maxRequestBytes = 512 << 20

// A Server answers POST requests to any path that ends in /responses.
type Server struct {
	// Respond is called concurrently, for each request that is not refused.
	Respond func(*Request) Reply
	// Lax skips the checks that real providers make. A request is then parsed
	// only if Respond asks for a part of it.
	Lax bool
	// Organization seals encrypted reasoning. A strict server refuses any other's.
	Organization string
	// Recorder, if set, is given every request, refused ones too.
	Recorder *Recorder
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request, err := readRequest(w, r)
	switch {
	case r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, "/responses"):
		request.Refusal = &Refusal{Status: http.StatusNotFound, Code: "unknown_url", Message: "The scripted model serves only POST /responses."}
	case err != nil:
		request.Refusal = invalid("", "The request could not be read: %v.", err)
	case !s.Lax:
		request.Refusal = check(request, s.Organization)
	}
	if s.Recorder != nil {
		s.Recorder.add(request)
	}
	out := newStream(w, request, s.Organization)
	if request.Refusal != nil {
		out.play(Reply{request.Refusal.send})
		return
	}
	out.play(s.Respond(request))
}

func readRequest(w http.ResponseWriter, r *http.Request) (*Request, error) {
	body := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), maxRequestBytes)+bytes.MinRead))
	_, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	return &Request{URL: r.URL, Header: r.Header, Body: body.Bytes(), ctx: r.Context()}, err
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
