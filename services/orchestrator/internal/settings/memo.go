package settings

import (
	"crypto/sha256"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	// memoLifetime is how long a change in the catalog can go unnoticed here.
	memoLifetime = time.Minute
	maxMemoBytes = 16 << 20
)

// An identity tells one stack from another without reading it: no layer is ever changed in place.
type identity struct {
	tenant       *spindlev1.TenantConfiguration
	agent        *spindlev1.AgentCopy
	thread, turn *spindlev1.Settings
	project      [sha256.Size]byte
}

// A resolution is shared by all the turns that have its identity.
type resolution struct {
	configuration *spindlev1.Configuration
	warnings      []string
	// provider is the one that serves the model.
	provider string
}

// A memo keeps recent resolutions. Its zero value is empty.
type memo struct {
	mu    sync.Mutex
	known map[identity]resolution
	bytes int
	since time.Time
}

// recall returns what `work` has returned for an identity, or returns now. Failures are not kept.
func (m *memo) recall(of identity, work func() (resolution, error)) (resolution, error) {
	m.mu.Lock()
	if m.bytes > maxMemoBytes || time.Since(m.since) > memoLifetime {
		m.known, m.bytes, m.since = map[identity]resolution{}, 0, time.Now()
	}
	found, known := m.known[of]
	m.mu.Unlock()
	if known {
		return found, nil
	}
	found, err := work()
	if err == nil {
		// Messages take several times their encoded size.
		size := 8*proto.Size(found.configuration) + proto.Size(of.thread) + proto.Size(of.turn)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.known[of], m.bytes = found, m.bytes+size
	}
	return found, err
}
