package workspace

import (
	"archive/tar"
	"bytes"
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/filetree"
	"github.com/spindle/spindle/services/executor/internal/idmap"
)

// unpackEmpty unpacks an archive of empty files.
func unpackEmpty(t *testing.T, budget *filetree.Budget, names ...string) error {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, name := range names {
		if err := writer.WriteHeader(&tar.Header{Name: name}); err != nil {
			t.Fatal(err)
		}
	}
	if err := writer.Close(); err != nil {
		t.Fatal(err)
	}
	return unpack(t.Context(), &archive, t.TempDir(), idmap.Unprivileged(), budget)
}

func TestAnUploadsEntriesAreBounded(t *testing.T) {
	captest.Cap(t)
	nearlySpent := filetree.NewBudget("it", maxUpload, t.TempDir())
	nearlySpent.Used.Entries = 499_999
	if err := unpackEmpty(t, nearlySpent, "last", "extra"); err == nil || !strings.Contains(err.Error(), `"extra"`) || !strings.Contains(err.Error(), "500000 entries") {
		t.Errorf("got %v", err)
	}
}

func TestAnUploadStopsWhenTheDiskIsNearlyFull(t *testing.T) {
	budget := &filetree.Budget{Limit: maxUpload, CheckRoom: func() error { return fault.Unavailable.Errorf("nearly full") }}
	if err := unpackEmpty(t, budget, "file"); fault.KindOf(err) != fault.Unavailable {
		t.Errorf("got %v", err)
	}
}
