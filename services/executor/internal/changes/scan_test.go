package changes

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
)

// This one is not parallel, since it sets GOMAXPROCS as an init has it.
func TestALargeScanIsInOrderAndGivesItsProcessorsBack(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	f := newFixture(t, t.TempDir())
	var want []string
	for i := range manyFiles / 2 {
		want = append(want, fmt.Sprint("flat/", i, ".txt"), fmt.Sprint("flat/", i%40, "/", i), fmt.Sprint("deep/", i%7, "/", i%11, "/", i))
	}
	for _, path := range want {
		f.write(path, "")
	}
	found, err := scan(t.Context(), f.Root, nil)
	f.must(err)
	slices.Sort(want)
	if !slices.EqualFunc(found.entries, want, func(e entry, path string) bool { return e.path == path }) {
		t.Errorf("it found %d of %d files, or in the wrong order", len(found.entries), len(want))
	}
	if got := runtime.GOMAXPROCS(0); got != 1 {
		t.Errorf("GOMAXPROCS is left at %d", got)
	}
}
