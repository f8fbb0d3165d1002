package remote

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/services/executor/internal/datadir"
)

func TestTheStalestMirrorsMakeRoom(t *testing.T) {
	captest.Cap(t)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	data, err := datadir.Open(t.TempDir())
	must(err)
	cache, err := OpenCache(data)
	must(err)
	var files []string
	for age, name := range []string{"new", "old", "oldest"} {
		dir, err := data.Repository("tenant", name)
		must(err)
		file := filepath.Join(dir, "sparse")
		must(errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(file, nil, 0o600), os.Truncate(file, 4<<30)))
		cache.add(dir).lastUse = time.Now().Add(-time.Duration(age) * time.Hour)
		files = append(files, file)
	}
	must(cache.trim(time.Time{}))
	for age, file := range files {
		if _, err := os.Stat(file); (err == nil) != (age < 2) {
			t.Errorf("%s: %v", file, err)
		}
	}
}
