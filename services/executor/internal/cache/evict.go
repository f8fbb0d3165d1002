package cache

import (
	"path/filepath"
	"time"

	"github.com/spindle/spindle/services/executor/internal/datadir"
)

// Evict removes the entries that have been idle this long, the stalest first, until there is enough room.
func (c *Cache) Evict(idle time.Duration, enough func() bool) {
	for !enough() {
		if !c.removeStalest(func(e *entry) bool { return time.Since(e.lastUse) >= idle }) {
			return
		}
	}
}

func (c *Cache) trim() {
	for tooLarge := func(*entry) bool { return c.idleBytes > c.maxBytes }; !c.fits(); {
		if !c.removeStalest(tooLarge) {
			return
		}
	}
}

func (c *Cache) fits() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.idleBytes <= c.maxBytes
}

// removeStalest removes one of the entries that are not in use and may go, which it asks with mu held.
func (c *Cache) removeStalest(may func(*entry) bool) bool {
	bin, err := c.setAsideStalest(may)
	if bin != "" {
		err = datadir.RemoveAll(bin)
	}
	if err != nil {
		c.logger.Warn("a part of a cached image could not be removed", "error", err)
	}
	return bin != ""
}

func (c *Cache) setAsideStalest(may func(*entry) bool) (bin string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var stalest *entry
	for _, e := range c.entries {
		if e.users == 0 && may(e) && (stalest == nil || e.lastUse.Before(stalest.lastUse)) {
			stalest = e
		}
	}
	if stalest == nil {
		return "", nil
	}
	if bin, err = c.data.SetAside(stalest.dir); err == nil {
		delete(c.entries, stalest.dir)
		c.idleBytes -= stalest.Bytes
	}
	return bin, err
}

// Forget stops counting the entries of a tenant whose folder is being removed. One that is still being made stays.
func (c *Cache) Forget(tenant string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for dir, e := range c.entries {
		if e.Bytes > 0 && filepath.Base(filepath.Dir(dir)) == tenant {
			if e.users == 0 {
				c.idleBytes -= e.Bytes
			}
			delete(c.entries, dir)
		}
	}
}
