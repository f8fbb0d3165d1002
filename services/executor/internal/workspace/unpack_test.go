package workspace

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

func TestAnUploadsEntriesAreBounded(t *testing.T) {
	captest.Cap(t)
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	root, err := os.OpenRoot(t.TempDir())
	if err = errors.Join(err, writer.WriteHeader(&tar.Header{Name: "last"}), writer.WriteHeader(&tar.Header{Name: "extra"}), writer.Close()); err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	nearlyFull := &unpacker{root: root, owner: sandbox.Unprivileged(), entries: 499_999}
	if err := nearlyFull.read(&archive); err == nil || !strings.HasPrefix(err.Error(), `"extra"`) || !strings.Contains(err.Error(), "500000 entries") {
		t.Errorf("got %v", err)
	}
}
