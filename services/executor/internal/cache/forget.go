package cache

import "path/filepath"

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
