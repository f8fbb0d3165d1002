package checkpoint

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"testing"
)

func wantAtMost(t *testing.T, what string, got, limit int64) {
	t.Helper()
	if got > limit {
		t.Errorf("%s: got %d, want at most %d", what, got, limit)
	}
}

// cost returns the requests and bytes that do reads from the object store.
func (w *world) cost(do func()) (gets, bytes int64) {
	gets, bytes = w.objects.gets.Load(), w.objects.gotBytes.Load()
	do()
	return w.objects.gets.Load() - gets, w.objects.gotBytes.Load() - bytes
}

func TestACheckpointStoresWhatChanged(t *testing.T) {
	t.Parallel()
	s := newWorld(t).newSpace()
	s.fill(2000)
	for i := range 2000 {
		s.write(fmt.Sprint("flat/", i), fmt.Append(nil, i))
	}
	large := noise(1, 12<<20)
	s.write("large", large)
	s.write("copy", large)
	s.write("text", bytes.Repeat([]byte("the same line again\n"), 100_000))
	total := s.save().StoredBytes
	wantAtMost(t, "the first checkpoint's bytes", total, 13<<20)
	wantAtMost(t, "its objects", s.objects.puts.Load(), 3)
	for _, change := range []struct {
		what  string
		do    func()
		limit int64
	}{
		{"nothing", func() {}, 400},
		{"a restart", s.restart, 400},
		{"one file", func() { s.write("src/p1/q30/file1500.go", []byte("new")) }, 8 << 10},
		{"one of many in a folder", func() { s.write("flat/1000a", []byte("newer")) }, 24 << 10},
		{"a renamed folder", func() { must(t, os.Rename(s.path("src"), s.path("lib"))) }, 4 << 10},
		{"an insertion", func() { s.write("large", slices.Insert(large, 5<<20, 'x')) }, 2 << 20},
	} {
		change.do()
		stored := s.save().StoredBytes
		wantAtMost(t, change.what, stored, change.limit)
		total += stored
	}
	for _, size := range s.stored() {
		total -= size
	}
	if total != 0 {
		t.Errorf("the checkpoints claim %d bytes more than the store has", total)
	}
	fork := s.newSpace().restore(s.save().Ref)
	fork.wantPicture(s.picture())
	wantAtMost(t, "a fork", fork.save().StoredBytes, 400)
}

func TestARestoreReadsWhatDiffers(t *testing.T) {
	t.Parallel()
	s := newWorld(t).newSpace()
	s.fill(2000)
	large := noise(1, 12<<20)
	s.write("large", large)
	s.save()
	for i := range 30 {
		s.write("src/p0/q0/file0.go", fmt.Append(nil, i))
		s.capture()
	}
	first, other := s.save().Ref, s.newSpace()
	gets, _ := s.cost(func() { other.restore(first) })
	wantAtMost(t, "requests, after many checkpoints", gets, 8)

	s.write("src/p0/q1/file50.go", []byte("new"))
	second, untouched := s.save().Ref, other.stat("src/p0/q1/file51.go")
	other.restart()
	_, read := s.cost(func() { other.restore(second) })
	wantAtMost(t, "bytes, for one file", read, 8<<10)
	if now := other.stat("src/p0/q1/file51.go"); now.Ino != untouched.Ino || now.Ctim != untouched.Ctim {
		t.Error("a file that did not differ was touched")
	}

	s.write("large", slices.Insert(large, 5<<20, 'x'))
	third := s.save().Ref
	_, read = s.cost(func() { other.restore(third) })
	wantAtMost(t, "bytes, for an insertion", read, 2<<20)

	must(t, other.store.Forget(t.Context(), family.Tenant, other.name))
	_, read = s.cost(func() { other.restore(third) })
	wantAtMost(t, "bytes, for a matching copy of which nothing is known", read, 200<<10)
	other.wantPicture(s.picture())
}

func TestTheIndexStaysSmall(t *testing.T) {
	t.Parallel()
	s := newWorld(t).newSpace()
	for i := range 300 {
		s.write(fmt.Sprint(i), nil)
	}
	for i := range 100 {
		s.write("0", fmt.Append(nil, i))
		s.capture()
	}
	info, err := os.Stat(s.statePath(indexFile))
	must(t, err)
	wantAtMost(t, "the index", info.Size(), 2*indexSlackBytes)
	if s.restart(); !s.clean() {
		t.Error("the index does not match the files")
	}
}

func TestTheCacheOfHeadsIsBounded(t *testing.T) {
	t.Parallel()
	c := newHeadCache()
	for _, dir := range []string{"a", "b", "b", "c"} {
		c.put(dir, head{size: maxCachedBytes / 3})
	}
	if got := c.heads.Keys(); !slices.Equal(got, []string{"b", "c"}) {
		t.Errorf("it has %v", got)
	}
}
