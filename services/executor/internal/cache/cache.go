// Package cache keeps folders that are slow to make and never change, such as the layers of images.
// Each tenant has its own, so none learns of another's. An entry is TENANT/KEY/, which has its files
// and a record, and is renamed into place once those are on the disk.
package cache

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/filetree"
	"github.com/spindle/spindle/services/executor/internal/machine"
)

const (
	// maxBuilds is how many entries are made at once for one tenant.
	maxBuilds = 8

	recordName = "record.json"
	filesName  = "files"
)

// A Cache is safe for concurrent use.
type Cache struct {
	data     *datadir.Dir
	maxBytes int64
	logger   *slog.Logger

	mu      sync.Mutex
	entries map[string]*entry
	// builders has each tenant's maxBuilds.
	builders map[string]*semaphore.Weighted
	// idleBytes is the size of the entries that have no users.
	idleBytes int64
}

type record struct {
	Bytes int64
	Note  json.RawMessage
}

// An entry is made by whoever first asks for it. Its record, err and abandoned are set before made is closed.
type entry struct {
	dir  string
	made chan struct{}
	record
	err error
	// abandoned means that its maker gave up, which says nothing of what another would find.
	abandoned bool

	// These are under the cache's lock.
	users   int
	lastUse time.Time
}

// Open finds the entries of earlier runs. Those that are not in use are kept within maxBytes.
func Open(data *datadir.Dir, maxBytes int64, logger *slog.Logger) (*Cache, error) {
	c := &Cache{data: data, maxBytes: maxBytes, logger: logger, entries: map[string]*entry{}, builders: map[string]*semaphore.Weighted{}}
	made := make(chan struct{})
	close(made)
	err := data.Each(datadir.Images, func(_, _, dir string) error {
		e := &entry{dir: dir, made: made}
		saved, err1 := os.ReadFile(filepath.Join(dir, recordName))
		info, err2 := os.Stat(dir)
		if cmp.Or(err1, err2, json.Unmarshal(saved, &e.record)) != nil {
			return data.Discard(dir)
		}
		e.lastUse, c.entries[dir], c.idleBytes = info.ModTime(), e, c.idleBytes+e.Bytes
		return nil
	})
	c.trim()
	return c, err
}

// Key returns an entry's name, which differs if the JSON of any part does.
func Key(kind string, parts ...any) string {
	hash := sha256.New()
	if err := json.NewEncoder(hash).Encode(parts); err != nil {
		panic(fmt.Sprintf("a %s's key has a part that is no plain data: %v", kind, err))
	}
	return kind + "-" + hex.EncodeToString(hash.Sum(nil))
}

// A Lease keeps the entries that one user of a tenant has got from being evicted. It is for one goroutine.
type Lease struct {
	cache  *Cache
	tenant string
	held   []*entry
}

// Lease returns one that holds nothing yet. It must be released.
func (c *Cache) Lease(tenant string) *Lease { return &Lease{cache: c, tenant: tenant} }

// Copy returns another lease on what this one holds now.
func (l *Lease) Copy() *Lease {
	l.cache.mu.Lock()
	defer l.cache.mu.Unlock()
	for _, e := range l.held {
		e.users++
	}
	return &Lease{cache: l.cache, tenant: l.tenant, held: slices.Clone(l.held)}
}

// An Entry is a folder, which must not be changed, and what its maker noted of it.
type Entry[Note any] struct {
	Dir  string
	Note Note
	// Fresh means that this very call made it.
	Fresh bool
}

// A Maker fills an empty folder. It may use scratch, another on the same disk, but not the cache itself.
type Maker[Note any] func(files, scratch string) (Note, error)

// Get returns an entry, and makes it if there is none. Those who ask meanwhile wait for that, and share
// its failure, which is not kept. If the maker's context ends, one of them takes over.
func Get[Note any](ctx context.Context, l *Lease, key string, fill Maker[Note]) (got Entry[Note], err error) {
	dir, err := l.cache.data.Image(l.tenant, key)
	if err != nil {
		return got, err
	}
	for {
		e, first := l.hold(dir)
		if first {
			l.make(ctx, e, func(files, scratch string) (any, error) { return fill(files, scratch) })
		}
		select {
		case <-e.made:
		case <-ctx.Done():
			return got, context.Cause(ctx)
		}
		if e.err == nil {
			got.Dir, got.Fresh = filepath.Join(dir, filesName), first
			return got, json.Unmarshal(e.Note, &got.Note)
		} else if first || !e.abandoned {
			return got, e.err
		}
	}
}

func (l *Lease) hold(dir string) (e *entry, first bool) {
	c := l.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, first = c.entries[dir], c.entries[dir] == nil; first {
		e = &entry{dir: dir, made: make(chan struct{})}
		c.entries[dir] = e
		c.builders[l.tenant] = cmp.Or(c.builders[l.tenant], semaphore.NewWeighted(maxBuilds))
	}
	if e.users++; e.users == 1 {
		c.idleBytes -= e.Bytes
	}
	l.held = append(l.held, e)
	return e, first
}

func (l *Lease) make(ctx context.Context, e *entry, fill Maker[any]) {
	c := l.cache
	c.mu.Lock()
	builders := c.builders[l.tenant]
	c.mu.Unlock()
	var made record
	err := builders.Acquire(ctx, 1)
	if err == nil {
		made, err = c.write(e.dir, fill)
		builders.Release(1)
	}
	c.mu.Lock()
	if e.err, e.abandoned = err, ctx.Err() != nil; err == nil {
		e.record = made
	} else {
		delete(c.entries, e.dir)
	}
	c.mu.Unlock()
	close(e.made)
}

func (c *Cache) write(dir string, fill Maker[any]) (made record, err error) {
	work, err := c.data.Scratch()
	if err != nil {
		return made, err
	}
	defer func() { err = errors.Join(err, datadir.RemoveAll(work)) }()
	draft, scratch := filepath.Join(work, "draft"), filepath.Join(work, "scratch")
	files := filepath.Join(draft, filesName)
	if err := cmp.Or(c.CheckRoom(), os.MkdirAll(files, 0o700), os.Mkdir(scratch, 0o700)); err != nil {
		return made, err
	}
	note, err := fill(files, scratch)
	if err != nil {
		return made, err
	}
	if made.Note, err = json.Marshal(note); err != nil {
		return made, err
	}
	size := filetree.Measure(files)
	empty := size.Entries == 0
	size.Add(int64(len(made.Note)))
	made.Bytes = size.Bytes
	// One flush of the disk is far quicker than one for each file.
	err = c.data.WriteRecord(filepath.Join(draft, recordName), made, empty)
	if err == nil && !empty {
		err = flushDisk(draft)
	}
	if err := cmp.Or(err, os.MkdirAll(filepath.Dir(dir), 0o700)); err != nil {
		return made, err
	}
	return made, os.Rename(draft, dir)
}

func flushDisk(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return os.NewSyscallError("flush the disk", unix.Syncfs(int(folder.Fd())))
}

// CheckRoom fails if the cache's disk is nearly full. A Maker that writes much calls it as it goes.
func (c *Cache) CheckRoom() error { return machine.CheckRoom(c.data.Path) }

// Release lets go of all entries. Those that were got first count as used last, since the others build on them.
func (l *Lease) Release() {
	c := l.cache
	for _, e := range slices.Backward(l.held) {
		now := time.Now()
		_ = os.Chtimes(e.dir, now, now) // It only orders evictions after a restart.
		c.mu.Lock()
		if e.users, e.lastUse = e.users-1, now; e.users == 0 && c.entries[e.dir] == e {
			c.idleBytes += e.Bytes
		}
		c.mu.Unlock()
	}
	l.held = nil
	c.trim()
}
