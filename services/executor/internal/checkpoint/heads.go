package checkpoint

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// maxCachedBytes bounds the indexes whose heads stay in memory, where they take about three times as much.
// It is room for a million files.
const maxCachedBytes = 96 << 20

// A headCache has the heads that were last used, by their state folders. The latest stays whatever its size.
type headCache struct {
	mu    sync.Mutex
	heads *simplelru.LRU[string, head]
	bytes int64
}

func newHeadCache() *headCache {
	c := &headCache{}
	c.heads, _ = simplelru.NewLRU(math.MaxInt, func(_ string, h head) { c.bytes -= h.weight() }) // The size is valid.
	return c
}

func (h head) weight() int64 { return h.size + 1<<10 }

func (c *headCache) get(dir string) (head, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.heads.Get(dir)
}

func (c *headCache) put(dir string, h head) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heads.Remove(dir)
	for c.bytes += h.weight(); c.bytes > maxCachedBytes && c.heads.Len() > 0; {
		c.heads.RemoveOldest()
	}
	c.heads.Add(dir, h)
}

func (c *headCache) drop(dir string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heads.Remove(dir)
}
