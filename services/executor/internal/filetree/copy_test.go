package filetree_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/services/executor/internal/filetree"
	"github.com/spindle/spindle/services/executor/internal/idmap"
)

func budget(bytes int64) *filetree.Budget {
	return &filetree.Budget{What: "the copy", Limit: filetree.Size{Bytes: bytes, Entries: 1000}, CheckRoom: func() error { return nil }}
}

func stat(t rapid.TB, path string) *syscall.Stat_t {
	var found syscall.Stat_t
	check(t, syscall.Stat(path, &found))
	return &found
}

func TestACopyKeepsHolesAndHardLinks(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		from, to := t.TempDir(), t.TempDir()
		file, err := os.Create(from + "/a")
		check(r, err)
		for _, at := range rapid.SliceOfN(rapid.Int64Range(0, 200_000), 0, 4).Draw(r, "data") {
			_, err = file.WriteAt([]byte("data"), at)
			check(r, err)
		}
		check(r, errors.Join(file.Truncate(rapid.Int64Range(0, 300_000).Draw(r, "size")), file.Close(), os.Link(from+"/a", from+"/b")))
		check(r, filetree.Copy(t.Context(), from, to, idmap.Unprivileged(), budget(1<<20)))
		want, _ := os.ReadFile(from + "/a")
		got, _ := os.ReadFile(to + "/b")
		if copied := stat(r, to+"/a"); !bytes.Equal(got, want) || copied.Nlink != 2 || copied.Blocks > stat(r, from+"/a").Blocks {
			r.Fatalf("the copy of %d bytes is %+v", len(want), copied)
		}
		if size := filetree.Measure(to); size != (filetree.Size{Bytes: max(int64(len(want)), 4096) + 4096, Entries: 2}) {
			r.Fatalf("two names for %d bytes measure %v", len(want), size)
		}
	})
}

func TestACopyIsRefusedBeforeItPassesItsBudget(t *testing.T) {
	captest.Cap(t)
	from, to := t.TempDir(), t.TempDir()
	check(t, errors.Join(os.WriteFile(from+"/a", make([]byte, 600<<10), 0o644), os.Link(from+"/a", from+"/b")))
	err := filetree.Copy(t.Context(), from, to, idmap.Unprivileged(), budget(1<<20))
	if written := filetree.Measure(to); err == nil || !strings.Contains(err.Error(), "the copy has more than 1 MiB") || written.Entries != 1 {
		t.Errorf("%v was written, and then: %v", written, err)
	}
}

func TestACopyEndsWithinAFile(t *testing.T) {
	const size = 17 << 20
	from, ended := t.TempDir(), errors.New("ended")
	check(t, os.WriteFile(from+"/a", make([]byte, size), 0o644))
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	for _, end := range []func() error{func() error { return ended }, func() error { cancel(ended); return nil }} {
		to, limited := t.TempDir(), budget(1<<30)
		limited.CheckRoom = func() error {
			if info, err := os.Stat(to + "/a"); err == nil && info.Size() > 0 {
				return end()
			}
			return nil
		}
		err := filetree.Copy(ctx, from, to, idmap.Unprivileged(), limited)
		if written := stat(t, to+"/a").Size; !errors.Is(err, ended) || written == size {
			t.Errorf("%d bytes were written, and then: %v", written, err)
		}
	}
}
