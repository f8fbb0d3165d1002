package rig

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/spindle/spindle/internal/localpg"
)

// emptyDatabase is a folder that Postgres has made, started on and left.
var emptyDatabase = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(filepath.Dir(binary), "postgres")
	server, err := localpg.Start(context.Background(), dir)
	if err != nil {
		return "", err
	}
	return dir, server.Stop()
})

// skipInitdb gives a new data folder what initdb would, which takes most of a first start.
// An ordinary user's `dev` still runs it, as does every `run`.
func (u *User) skipInitdb(dataDir string) {
	u.tb.Helper()
	if _, err := os.Lstat(dataDir); !errors.Is(err, fs.ErrNotExist) || u.credential != nil {
		return
	}
	source, err := emptyDatabase()
	u.must(err)
	target := filepath.Join(dataDir, "spindle.data", "postgres")
	u.must(os.MkdirAll(filepath.Join(target, "data"), 0o700))
	u.must(os.CopyFS(target, os.DirFS(source)))
}
