package remote

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/filetree"
	"github.com/spindle/spindle/services/executor/internal/idmap"
)

const (
	// maxCacheBytes bounds the mirrors of all tenants together, less those in use.
	maxCacheBytes = 10 << 30
	// maxReaders is how many workspaces may copy from one mirror at once.
	maxReaders = 16
)

// A Cache has a bare mirror of each repository that a tenant has lately used.
type Cache struct {
	data *datadir.Dir

	mu      sync.Mutex
	mirrors map[string]*mirror
}

type mirror struct {
	dir string
	// access is taken whole for a fetch, and in part by each reader.
	access *semaphore.Weighted

	// These are under the cache's lock.
	users   int
	lastUse time.Time
	// bytes is zero until it has been measured.
	bytes int64
}

// OpenCache finds the mirrors of earlier runs.
func OpenCache(data *datadir.Dir) (*Cache, error) {
	c := &Cache{data: data, mirrors: map[string]*mirror{}}
	return c, data.Each(datadir.Repositories, func(_, _, dir string) error {
		info, err := os.Stat(dir)
		if err == nil {
			c.add(dir).lastUse = info.ModTime()
		}
		return err
	})
}

func (c *Cache) add(dir string) *mirror {
	c.mirrors[dir] = &mirror{dir: dir, access: semaphore.NewWeighted(maxReaders)}
	return c.mirrors[dir]
}

// use keeps a repository's mirror, which may be empty, from eviction while work runs.
func (c *Cache) use(tenant string, a address, work func(*mirror) error) error {
	name := sha256.Sum256([]byte(a.String()))
	dir, err := c.data.Repository(tenant, hex.EncodeToString(name[:]))
	if err != nil {
		return err
	}
	c.mu.Lock()
	m := c.mirrors[dir]
	if m == nil {
		m = c.add(dir)
	}
	m.users++
	c.mu.Unlock()

	owner := idmap.Unprivileged()
	if err = os.MkdirAll(dir, 0o700); err == nil {
		err = os.Chown(dir, owner.UID, owner.GID)
	}
	if err == nil {
		err = work(m)
	}

	now := time.Now()
	_ = os.Chtimes(dir, now, now) // It only orders evictions after a restart.
	c.mu.Lock()
	m.users, m.lastUse, m.bytes = m.users-1, now, 0
	c.mu.Unlock()
	return errors.Join(err, c.trim(time.Time{}))
}

func (m *mirror) holding(ctx context.Context, share int64, work func() error) error {
	if err := m.access.Acquire(ctx, share); err != nil {
		return err
	}
	defer m.access.Release(share)
	return work()
}

// Forget stops counting the mirrors of a tenant whose folder is being removed.
func (c *Cache) Forget(tenant string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.mirrors, func(dir string, _ *mirror) bool { return filepath.Base(filepath.Dir(dir)) == tenant })
}

// Evict removes the mirrors that have been idle for this long.
func (c *Cache) Evict(idle time.Duration) error { return c.trim(time.Now().Add(-idle)) }

// trim removes the mirrors that are not in use and are empty, older than a time, or the stalest of too many.
func (c *Cache) trim(oldest time.Time) error {
	var err error
	for _, bin := range c.setAside(oldest) {
		err = errors.Join(err, datadir.RemoveAll(bin))
	}
	return err
}

func (c *Cache) setAside(oldest time.Time) (bins []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	latestFirst := func(a, b *mirror) int { return b.lastUse.Compare(a.lastUse) }
	var total int64
	for _, m := range slices.SortedFunc(maps.Values(c.mirrors), latestFirst) {
		if m.users > 0 {
			continue
		}
		if m.bytes == 0 {
			m.bytes = filetree.Measure(m.dir).Bytes
		}
		if m.bytes > 0 && m.lastUse.After(oldest) && total+m.bytes <= maxCacheBytes {
			total += m.bytes
		} else if bin, err := c.data.SetAside(m.dir); err == nil {
			bins = append(bins, bin)
			delete(c.mirrors, m.dir)
		}
	}
	return bins
}
