package admission

import (
	"sync"

	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// places lets all that a thread does at once have one place in a pool between them.
type places struct {
	mu   sync.Mutex
	held map[placeKey]*place
}

type placeKey struct {
	pool   string
	thread thread.Key
}

type place struct {
	users   int
	release func()
}

// take returns a share in a thread's place, which it acquires if the thread has none.
func (p *places) take(pool string, key thread.Key, acquire func() (release func(), _ error)) (leave func(), _ error) {
	if leave := p.join(placeKey{pool, key}, nil); leave != nil {
		return leave, nil
	}
	release, err := acquire()
	if err != nil {
		return nil, err
	}
	return p.join(placeKey{pool, key}, release), nil
}

func (p *places) has(pool string, key thread.Key) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.held[placeKey{pool, key}] != nil
}

// join makes the place from a ticket, unless another was first. With neither, it returns nil.
func (p *places) join(key placeKey, release func()) (leave func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	shared := p.held[key]
	switch {
	case shared == nil && release == nil:
		return nil
	case shared == nil:
		shared = &place{release: release}
		p.held[key] = shared
	case release != nil:
		release()
	}
	shared.users++
	return sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if shared.users--; shared.users == 0 {
			delete(p.held, key)
			shared.release()
		}
	})
}
