package provider

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/spindle/spindle/services/sampler/internal/prompt"
)

const (
	maxIdleSockets = 256
	idleSocketTime = 5 * time.Minute
	// After a socket is refused, or maxBreaks break in a row, HTTP is used for restTime.
	maxBreaks = 2
	restTime  = 10 * time.Minute
)

// A socketPool keeps threads' sockets between their steps, and closes the least recently used when it is full.
type socketPool struct {
	mu        sync.Mutex
	idle      *simplelru.LRU[prompt.Key, *idleSocket]
	breaks    int
	restUntil time.Time
}

type idleSocket struct {
	*socket

	// ready, if it is set, is closed when a prewarm has let go of the socket.
	ready  <-chan struct{}
	expiry *time.Timer
	taken  bool
}

func newSocketPool() *socketPool {
	// The only error is for a count that is not positive.
	idle, _ := simplelru.NewLRU(maxIdleSockets, func(_ prompt.Key, s *idleSocket) {
		if s.expiry.Stop(); !s.taken {
			s.close(nil)
		}
	})
	return &socketPool{idle: idle}
}

// take removes a thread's socket and returns it, if it has one that is open.
func (p *socketPool) take(ctx context.Context, key prompt.Key) *socket {
	p.mu.Lock()
	s, ok := p.idle.Peek(key)
	if ok {
		s.taken = true
		p.idle.Remove(key)
	}
	p.mu.Unlock()
	if !ok {
		return nil
	}
	if s.ready != nil {
		select {
		case <-s.ready:
		case <-ctx.Done():
			s.close(nil)
		}
	}
	if s.alive.Err() != nil {
		return nil
	}
	return s.socket
}

// put takes a socket that has just served well.
func (p *socketPool) put(key prompt.Key, s *socket) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.breaks = 0
	p.add(key, s, nil)
}

// offer takes a socket that will be ready later, unless the thread has one that is open.
func (p *socketPool) offer(key prompt.Key, s *socket, ready <-chan struct{}) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if kept, ok := p.idle.Peek(key); ok && kept.alive.Err() == nil {
		return false
	}
	p.add(key, s, ready)
	return true
}

func (p *socketPool) add(key prompt.Key, s *socket, ready <-chan struct{}) {
	p.idle.Remove(key)
	p.idle.Add(key, &idleSocket{socket: s, ready: ready, expiry: time.AfterFunc(idleSocketTime, func() { s.close(nil) })})
}

func (p *socketPool) broke() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.breaks++; p.breaks >= maxBreaks {
		p.breaks, p.restUntil = 0, time.Now().Add(restTime)
	}
}

func (p *socketPool) rest() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.restUntil = time.Now().Add(restTime)
}

// resting reports whether no new socket is to be opened.
func (p *socketPool) resting() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Now().Before(p.restUntil)
}
