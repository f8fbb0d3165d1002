package mcpclient

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// What a server may send. Each request renews the burst.
const (
	maxMessageBytes            = 16 << 20
	burstBytes, bytesPerSecond = 2 * maxMessageBytes, 256 << 10
	burstLines, linesPerSecond = 10_000, 200
)

var errFlood = errors.New("it sent far more than it was asked for")

// A meter ends a connection that floods. The SDK queues all that it reads, so slowing the server down would not bound memory.
type meter struct {
	exceeded func(error)

	mu           sync.Mutex
	bytes, lines *rate.Limiter
}

func (m *meter) renew() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.bytes, m.lines = rate.NewLimiter(bytesPerSecond, burstBytes), rate.NewLimiter(linesPerSecond, burstLines)
}

func (m *meter) allows(size, lines int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	return m.bytes.AllowN(now, size) && m.lines.AllowN(now, lines)
}

// A meteredReader counts lines only in a stream of messages, where they bound the number of those.
type meteredReader struct {
	io.ReadCloser
	meter    *meter
	isStream bool
	nesting  *nesting
}

func (m *meter) reader(from io.ReadCloser, isStream bool) meteredReader {
	return meteredReader{from, m, isStream, &nesting{}}
}

func (r meteredReader) Read(data []byte) (int, error) {
	n, err := r.ReadCloser.Read(data)
	lines := 0
	if r.isStream {
		lines = bytes.Count(data[:n], []byte("\n"))
	}
	if !r.meter.allows(n, lines) {
		r.meter.exceeded(errFlood)
		return 0, errFlood
	}
	if !r.nesting.allows(data[:n]) {
		r.meter.exceeded(errNesting)
		return 0, errNesting
	}
	return n, err
}
