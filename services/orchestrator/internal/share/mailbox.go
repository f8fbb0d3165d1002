package share

import (
	"sync"

	"github.com/spindle/spindle/services/orchestrator/internal/chore"
)

// A mailbox gathers news into one message, so that a sender never waits and a busy link sends fewer.
type mailbox[Message any] struct {
	// ready has a signal while there is news.
	ready chan struct{}

	mu   sync.Mutex
	news *Message
}

func newMailbox[Message any]() *mailbox[Message] {
	return &mailbox[Message]{ready: make(chan struct{}, 1), news: new(Message)}
}

// put does nothing to a nil mailbox.
func (m *mailbox[Message]) put(add func(*Message)) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	add(m.news)
	chore.Signal(m.ready)
}

func (m *mailbox[Message]) take() *Message {
	m.mu.Lock()
	defer m.mu.Unlock()
	news := m.news
	m.news = new(Message)
	return news
}
