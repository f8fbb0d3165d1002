package prompt

import (
	"bytes"
	"context"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
)

const (
	// CacheBytes is the most that the sampler keeps of all threads' prompts.
	CacheBytes = 256 << 20
	// MaxIdle is how long a prompt is kept after its last use.
	MaxIdle = 10 * time.Minute
	// One under smallBytes costs next to nothing to send again, and many threads end that small. It is kept for SmallIdle.
	smallBytes = 16 << 10
	// SmallIdle outlasts most steps.
	SmallIdle = 30 * time.Second
)

// A Key names a thread.
type Key struct{ Tenant, Thread string }

// KeyOf returns the key of a header's thread.
func KeyOf(header *samplerv1.Header) Key {
	return Key{Tenant: header.GetTenantId(), Thread: header.GetThreadId()}
}

// A Cache holds each thread's last prompt, and drops the least recently used when it is full.
type Cache struct {
	mu      sync.Mutex
	entries *simplelru.LRU[Key, entry]
	free    int
}

type entry struct {
	prompt *Prompt
	hash   []byte
	size   int
	used   time.Time
}

// NewCache returns a cache of a size in bytes.
func NewCache(size int) *Cache {
	c := &Cache{free: size}
	// The only error is for a count that is not positive.
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ Key, e entry) { c.free += e.size })
	return c
}

// Take removes a thread's prompt and returns it, if it has this hash. Two
// attempts that race for a prefix therefore never extend the same one.
func (c *Cache) Take(key Key, hash []byte) (*Prompt, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.entries.Peek(key)
	if !ok || !bytes.Equal(e.hash, hash) {
		return nil, false
	}
	c.entries.Remove(key)
	return e.prompt, true
}

// Put takes ownership of a prompt, in place of the thread's last.
func (c *Cache) Put(key Key, hash []byte, p *Prompt) {
	size := p.footprint()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	c.entries.Add(key, entry{prompt: p, hash: hash, size: size, used: time.Now()})
	for c.free -= size; c.free < 0; {
		c.entries.RemoveOldest()
	}
}

// ExpireUntil drops idle prompts until ctx ends.
func (c *Cache) ExpireUntil(ctx context.Context) {
	for ticks := time.Tick(SmallIdle / 3); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			c.expire()
		}
	}
}

func (c *Cache) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range c.entries.Keys() {
		e, _ := c.entries.Peek(key)
		if idle := time.Since(e.used); idle < SmallIdle {
			return // The rest are newer.
		} else if idle >= MaxIdle || e.size < smallBytes {
			c.entries.Remove(key)
		}
	}
}
