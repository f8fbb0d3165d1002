package cache_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/services/executor/internal/cache"
	"github.com/spindle/spindle/services/executor/internal/datadir"
)

// entryBytes is the room that an entry of get's takes: a file, and a record.
const entryBytes = 8 << 10

func open(t *testing.T, dir string, maxBytes int64) (*cache.Cache, *datadir.Dir) {
	data, err := datadir.Open(dir)
	check(t, err)
	c, err := cache.Open(data, maxBytes, slog.Default())
	check(t, err)
	return c, data
}

func check(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func get(t rapid.TB, lease *cache.Lease, key string) cache.Entry[string] {
	got, err := cache.Get(context.Background(), lease, key, func(files, _ string) (string, error) {
		return key, os.WriteFile(filepath.Join(files, key), nil, 0o644)
	})
	check(t, err)
	if _, err := os.Stat(filepath.Join(got.Dir, key)); err != nil || got.Note != key {
		t.Fatalf("%s has the note %q, and %v", key, got.Note, err)
	}
	return got
}

func keys(dir string) (found []string) {
	entries, _ := os.ReadDir(filepath.Join(dir, datadir.Images, "acme"))
	for _, entry := range entries {
		found = append(found, entry.Name())
	}
	return found
}

func TestTheStalestGoesFirstAndNeverOneInUse(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	dir := t.TempDir()
	c, data := open(t, dir, 2*entryBytes)
	held := c.Lease("acme")
	get(t, held, "held")
	for _, key := range []string{"a", "b", "c"} {
		lease := c.Lease("acme")
		get(t, lease, key)
		lease.Release()
	}
	if got := keys(dir); !slices.Equal(got, []string{"b", "c", "held"}) {
		t.Errorf("the cache has %v", got)
	}
	c.Evict(0, func() bool { return false })
	if got := keys(dir); !slices.Equal(got, []string{"held"}) {
		t.Errorf("on a full disk the cache has %v", got)
	}

	// An entry that has lost its record is no entry.
	check(t, errors.Join(os.MkdirAll(filepath.Join(dir, datadir.Images, "acme", "torn", "files"), 0o700), data.Close()))
	c, data = open(t, dir, 2*entryBytes)
	defer data.Close()
	ours, theirs := c.Lease("acme"), c.Lease("other")
	if get(t, ours, "held").Fresh || !get(t, ours, "torn").Fresh || !get(t, theirs, "held").Fresh {
		t.Error("a restart must keep what is whole, for its tenant alone")
	}
}

func TestWhatIsInUseTakesNoneOfTheLimit(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c, data := open(t, dir, entryBytes)
	defer data.Close()
	use := func(key string) (fresh bool) {
		lease := c.Lease("acme")
		defer lease.Release()
		return get(t, lease, key).Fresh
	}
	busy := c.Lease("busy")
	for _, key := range []string{"a", "b", "c", "a"} {
		get(t, busy, key)
	}
	if !use("ours") || use("ours") || use("ours") {
		t.Error("an entry that fits the limit was evicted for those in use")
	}
	c.Forget("busy")
	busy.Release()
	if use("ours") {
		t.Error("an entry was evicted for those that are forgotten")
	}
	if use("newer"); !slices.Equal(keys(dir), []string{"newer"}) {
		t.Errorf("the cache has %v", keys(dir))
	}
}

func TestWaitersShareAFailureButOutliveAMakerThatGivesUp(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c, data := open(t, t.TempDir(), 1<<30)
		defer data.Close()
		broken, proceed := errors.New("broken"), make(chan struct{})
		var runs, failures atomic.Int64
		var callers sync.WaitGroup
		ask := func(ctx context.Context) {
			callers.Go(func() {
				_, err := cache.Get(ctx, c.Lease("acme"), "key", func(_, _ string) (int, error) {
					runs.Add(1)
					select {
					case <-proceed:
						return 0, broken
					case <-ctx.Done():
						return 0, ctx.Err()
					}
				})
				if errors.Is(err, broken) {
					failures.Add(1)
				}
			})
			synctest.Wait()
		}
		impatient, giveUp := context.WithCancel(t.Context())
		ask(impatient)
		for range 5 {
			ask(t.Context())
		}
		giveUp()
		synctest.Wait()
		close(proceed)
		if callers.Wait(); runs.Load() != 2 || failures.Load() != 5 || !get(t, c.Lease("acme"), "key").Fresh {
			t.Errorf("%d runs gave %d failures", runs.Load(), failures.Load())
		}
	})
}

func TestATenantMakesEightEntriesAtOnce(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	synctest.Test(t, func(t *testing.T) {
		c, data := open(t, t.TempDir(), 1<<30)
		defer data.Close()
		var running atomic.Int64
		var callers sync.WaitGroup
		ctx, stop := context.WithCancel(t.Context())
		for i := range 20 {
			callers.Go(func() {
				_, _ = cache.Get(ctx, c.Lease("acme"), cache.Key("k", i), func(_, _ string) (int, error) {
					running.Add(1)
					<-ctx.Done()
					return 0, ctx.Err()
				})
			})
		}
		if synctest.Wait(); running.Load() != 8 || !get(t, c.Lease("other"), "key").Fresh {
			t.Errorf("%d are being made", running.Load())
		}
		stop()
		callers.Wait()
	})
}
