package footprint_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/services/executor/internal/footprint"
)

const mebibyte = 1 << 20

func check(t rapid.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func write(path string, bytes int) error {
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, make([]byte, bytes), 0o644))
}

func size(root footprint.Root) int64 {
	bytes, _ := footprint.Of(context.Background(), []footprint.Root{root}, 0)
	return bytes
}

func TestWhatCounts(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	check(t, write(dir+"/a/file", mebibyte), os.Link(dir+"/a/file", dir+"/again"), write(outside+"/large", 4*mebibyte), os.Symlink(outside, dir+"/link"),
		write(dir+"/sparse", 0), os.Truncate(dir+"/sparse", 1<<30), write(dir+"/state/copy", 3*mebibyte))
	for name, c := range map[string]struct {
		root footprint.Root
		want int64
	}{
		"all":           {footprint.Root{Path: dir}, 4},
		"a file":        {footprint.Root{Path: outside + "/large"}, 4},
		"nothing":       {footprint.Root{Path: dir + "/none"}, 0},
		"exempt":        {footprint.Root{Path: dir, Exempt: "state", ExemptBytes: 8 * mebibyte}, 1},
		"partly exempt": {footprint.Root{Path: dir, Exempt: "state", ExemptBytes: mebibyte}, 3},
		"unchanged":     {footprint.Root{Path: dir, Since: time.Now().Add(time.Hour)}, 0},
		"changed":       {footprint.Root{Path: dir, Since: time.Now().Add(-time.Hour)}, 4},
	} {
		if got := size(c.root) / mebibyte; got != c.want {
			t.Errorf("%s: got %d MiB, want %d", name, got, c.want)
		}
	}
}

func TestEveryEntryCounts(t *testing.T) {
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(parent, "") //nolint:usetesting // Each case needs its own, and rapid has none to give.
		check(t, err)
		var least int64
		for name, bytes := range rapid.MapOfN(rapid.StringMatching(`([ab]/){0,3}f[0-9]`), rapid.IntRange(0, 20_000), 0, 6).Draw(t, "files") {
			check(t, write(filepath.Join(dir, name), bytes))
			least += int64(max(bytes, footprint.EntryBytes))
		}
		if got := size(footprint.Root{Path: dir}); got < least {
			t.Fatalf("got %d, want at least %d", got, least)
		}
	})
}

func TestATreeThatIsTooDeepIsTooLarge(t *testing.T) {
	captest.Cap(t)
	dir := t.TempDir()
	// Each new top gets the old one inside it, since no path could name the bottom.
	deepen := func() {
		check(t, os.Mkdir(dir+"/new", 0o755), os.Rename(dir+"/top", dir+"/new/d"), os.Rename(dir+"/new", dir+"/top"))
	}
	check(t, os.Mkdir(dir+"/top", 0o755))
	for range footprint.MaxDepth - 1 {
		deepen()
	}
	if got := size(footprint.Root{Path: dir + "/top"}); got >= footprint.Unknown {
		t.Error("the deepest tree allowed was not measured")
	}
	deepen()
	if got := size(footprint.Root{Path: dir + "/top"}); got != footprint.Unknown {
		t.Errorf("got %d", got)
	}
}

// A growing is a context that makes files whenever a walk asks it whether to go on.
type growing struct {
	context.Context
	grow func()
}

func (g growing) Err() error {
	g.grow()
	return nil
}

func TestAWalkThatIsOutrunEnds(t *testing.T) {
	first, later := t.TempDir(), t.TempDir()
	ctx := growing{t.Context(), sync.OnceFunc(func() {
		time.Sleep(20 * time.Millisecond) // File systems' clocks are coarse.
		for i := range footprint.MaxFresh + 1 {
			check(t, os.Symlink(".", later+"/"+strconv.Itoa(i)))
		}
	})}
	roots := []footprint.Root{{Path: first}, {Path: later}}
	if _, outrun := footprint.Of(ctx, roots, mebibyte); !outrun {
		t.Error("the walk went on")
	}
	if _, outrun := footprint.Of(ctx, roots, mebibyte); outrun {
		t.Error("a walk over the same files, at rest, gave up")
	}
}
