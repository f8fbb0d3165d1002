// Package keyed lets one goroutine at a time work on a key.
package keyed

import (
	"context"
	"sync"
)

// A Mutex has a lock for each key, and keeps only those that are held. Its zero value is ready.
type Mutex[Key comparable] struct {
	held sync.Map // From a Key to a channel that is closed when it is unlocked.
}

// Lock waits for a key's lock, or for ctx to end.
func (m *Mutex[Key]) Lock(ctx context.Context, key Key) (unlock func(), _ error) {
	for own := make(chan struct{}); ; {
		other, taken := m.held.LoadOrStore(key, own)
		if !taken {
			return func() { m.held.Delete(key); close(own) }, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// Held reports whether a key was locked a moment ago.
func (m *Mutex[Key]) Held(key Key) bool {
	_, held := m.held.Load(key)
	return held
}
