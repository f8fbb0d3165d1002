package main

import (
	"bytes"
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/spindle/spindle/internal/scripted"
)

const (
	promptStart  = "Follow script "
	scriptIDSize = 12
)

// A model serves replies that were rendered beforehand. It never parses a request: the
// last prompt in it names a script, and the script knows how far it has got.
type model struct {
	server *httptest.Server
	bodies sync.Pool

	mu      sync.Mutex
	scripts map[string]*script
}

// A script is the model's part in one turn.
type script struct {
	prompt  string
	replies [][]byte
	// requests has the size of each request so far. The model's lock guards it.
	requests []int
	// pace is that of the last reply. With none, it comes at once like the others.
	pace pace
	// thought is how long the model really took to its first delta at that pace.
	thought atomic.Int64
}

func newModel() *model {
	m := &model{scripts: map[string]*script{}, bodies: sync.Pool{New: func() any { return new(bytes.Buffer) }}}
	m.server = httptest.NewServer(m)
	return m
}

func (m *model) baseURL() string { return m.server.URL + "/v1" }

func (m *model) close() {
	m.server.CloseClientConnections()
	m.server.Close()
}

// prepare renders the replies that a new prompt will get, in order.
func (m *model) prepare(format scripted.Format, replies ...scripted.Reply) *script {
	var rendered [][]byte
	for _, reply := range replies {
		rendered = append(rendered, render(format, reply))
	}
	return m.serve(rendered...)
}

// serve is prepare for replies that are rendered already.
func (m *model) serve(replies ...[]byte) *script {
	s := &script{prompt: promptStart + rand.Text()[:scriptIDSize], replies: replies}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.scripts[s.prompt] = s
	return s
}

// finish forgets a script, and returns the sizes of the requests that it got.
func (m *model) finish(s *script) []int {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.scripts, s.prompt)
	return s.requests
}

// render reports little usage whatever the history, so that no system compacts it.
func render(format scripted.Format, reply scripted.Reply) []byte {
	return format.Render(append(scripted.Reply{scripted.Usage(scripted.Tokens{Input: 1000, Output: 10})}, reply...))
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") != "" {
		m.serveSocket(w, r)
		return
	}
	body := m.bodies.Get().(*bytes.Buffer)
	defer m.bodies.Put(body)
	body.Reset()
	if _, err := body.ReadFrom(r.Body); err != nil {
		return
	}
	reply, paced := m.next(promptIn(body.Bytes()), body.Len())
	if reply == nil {
		http.Error(w, "The benchmark's model has no reply for this request.", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	if paced != nil {
		paced.stream(w, reply)
		return
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(reply)))
	_, _ = w.Write(reply) // A client that has left fails its own turn.
}

// promptIn returns a request's last prompt, or nil.
func promptIn(request []byte) []byte {
	at := bytes.LastIndex(request, []byte(promptStart))
	if at < 0 {
		return nil
	}
	return request[at:min(len(request), at+len(promptStart)+scriptIDSize)]
}

// next returns the reply to a prompt's next request, which has a size in bytes. If that reply has a pace, it also returns the script.
func (m *model) next(prompt []byte, size int) (reply []byte, paced *script) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.scripts[string(prompt)]
	if s == nil {
		return nil, nil
	}
	if s.requests = append(s.requests, size); len(s.requests) > len(s.replies) {
		return nil, nil
	}
	if len(s.requests) == len(s.replies) && s.pace != (pace{}) {
		paced = s
	}
	return s.replies[len(s.requests)-1], paced
}
