package egress

import (
	"io"
	"sync"

	"golang.org/x/sync/semaphore"
)

const (
	// ringBytes is how far a body is read ahead, once as much has come.
	ringBytes = 512 << 10
	// maxRings bounds the bodies that an executor reads ahead at once. With that many, no processor is idle.
	maxRings = 64
)

// An aheadBody decrypts a long body on a goroutine of its own, while its reader masks and encrypts it again.
// What has come is never held back for more.
type aheadBody struct {
	io.ReadCloser
	rings *semaphore.Weighted
	// direct counts what has been read without a ring.
	direct  int
	ring    []byte
	filling sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	// filled and taken count all the bytes that have passed through the ring.
	filled, taken int64
	err           error
}

func (b *aheadBody) Read(p []byte) (int, error) {
	if b.ring == nil {
		if b.direct < ringBytes || !b.rings.TryAcquire(1) {
			n, err := b.ReadCloser.Read(p)
			b.direct += n
			return n, err
		}
		b.ring, b.changed.L = make([]byte, ringBytes), &b.mu
		b.filling.Go(b.fill)
	}
	b.mu.Lock()
	for b.filled == b.taken && b.err == nil {
		b.changed.Wait()
	}
	ready, err := b.part(b.taken, b.filled), b.err
	if b.mu.Unlock(); len(ready) == 0 {
		return 0, err
	}
	n := copy(p, ready)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.taken += int64(n); b.filled-b.taken <= ringBytes/2 { // Waking it for less would cost more than it gains.
		b.changed.Broadcast()
	}
	return n, nil
}

// part returns the ring between two counts, or up to its end.
func (b *aheadBody) part(from, to int64) []byte {
	start := from % ringBytes
	return b.ring[start:min(start+to-from, ringBytes)]
}

func (b *aheadBody) fill() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.err == nil {
		room := b.part(b.filled, b.taken+ringBytes)
		if len(room) == 0 {
			b.changed.Wait()
			continue
		}
		b.mu.Unlock()
		n, err := b.ReadCloser.Read(room)
		b.mu.Lock()
		if b.filled += int64(n); b.err == nil {
			b.err = err
		}
		b.changed.Broadcast()
	}
}

// Close must not run beside Read.
func (b *aheadBody) Close() error {
	err := b.ReadCloser.Close()
	if b.ring != nil {
		b.mu.Lock()
		b.err = io.ErrClosedPipe
		b.changed.Broadcast()
		b.mu.Unlock()
		b.filling.Wait()
		b.ring, b.direct = nil, 0
		b.rings.Release(1)
	}
	return err
}
