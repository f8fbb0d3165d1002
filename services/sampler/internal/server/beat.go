package server

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// usualInterval is the time between two messages that only add to the same text. Every message
	// costs a wake-up in each service and each follower, and a model writes a token every few milliseconds.
	usualInterval = 50 * time.Millisecond
	// For each further streamsPerCore the interval grows by as much, up to longestInterval.
	// Coarser text is a better use of busy cores than a late first token.
	streamsPerCore  = 50
	longestInterval = 5 * usualInterval
	// tick is the grid on which held text is sent, so that many streams share a wake-up and a write.
	tick = 10 * time.Millisecond
)

// A beat tells all of a sampler's streams when to send what they hold.
type beat struct {
	origin time.Time
	// usualStreams is how many are served at the usual interval.
	usualStreams int64
	streams      atomic.Int64
}

func newBeat() *beat {
	return &beat{origin: time.Now(), usualStreams: int64(streamsPerCore * runtime.GOMAXPROCS(0))}
}

// join counts a stream until it leaves.
func (b *beat) join() (leave func()) {
	b.streams.Add(1)
	return func() { b.streams.Add(-1) }
}

// after returns when the message that follows one is due.
func (b *beat) after(sent time.Time) time.Time {
	interval := min(max(usualInterval*time.Duration(b.streams.Load())/time.Duration(b.usualStreams), usualInterval), longestInterval)
	return b.origin.Add((sent.Sub(b.origin) + interval).Truncate(tick))
}
