package provider

import (
	"net/http"
	"sync"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/sampler/internal/prompt"
)

const (
	turnStateHeader = "X-Codex-Turn-State"
	// A token only steers a turn's requests to one of the provider's servers, so any may be forgotten.
	maxTurnStates, maxTurnStateBytes = 1 << 14, 2 << 10
)

// turnStates has the first token that a provider gave in each thread's latest turn. Its zero value is empty.
type turnStates struct {
	mu     sync.Mutex
	latest map[prompt.Key]turnState
}

type turnState struct{ turnID, token string }

func turnOf(header *samplerv1.Header) (thread prompt.Key, turnID string) {
	return prompt.KeyOf(header), header.GetClientMetadata()["turn_id"]
}

// echo gives a request its turn's token.
func (s *turnStates) echo(of *samplerv1.Header, request http.Header) {
	thread, turnID := turnOf(of)
	s.mu.Lock()
	defer s.mu.Unlock()
	if state, known := s.latest[thread]; known && state.turnID == turnID {
		request.Set(turnStateHeader, state.token)
	}
}

// note takes a response's token.
func (s *turnStates) note(of *samplerv1.Header, response http.Header) {
	thread, turnID := turnOf(of)
	token := response.Get(turnStateHeader)
	if token == "" || len(token) > maxTurnStateBytes || turnID == "" {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest == nil || len(s.latest) >= maxTurnStates {
		s.latest = map[prompt.Key]turnState{}
	}
	if s.latest[thread].turnID != turnID {
		s.latest[thread] = turnState{turnID, token}
	}
}
