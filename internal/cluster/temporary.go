package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	temporaryPrefix = "spindle-cluster-"
	// abandonedAfter is well above the time between making a folder and locking it.
	abandonedAfter = time.Minute
)

// TemporaryFolder returns a new folder, which Close removes. It first removes
// this user's temporary folders whose processes were killed.
func TemporaryFolder() (*Folder, error) {
	parent, err := filepath.Abs(os.TempDir())
	if err != nil {
		return nil, err
	}
	removeAbandoned(parent)
	path, err := os.MkdirTemp(parent, temporaryPrefix)
	if err != nil {
		return nil, fmt.Errorf("%w: set TMPDIR to a folder that you can write", err)
	}
	folder, err := lockFolder(path, 0)
	if err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	folder.temporary = true
	return folder, nil
}

// removeAbandoned does what it can. The rest is for the next start.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), temporaryPrefix) {
			continue
		}
		if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < abandonedAfter {
			continue
		}
		if folder, err := lockFolder(filepath.Join(parent, entry.Name()), 0); err == nil {
			folder.temporary = true
			_ = folder.Close()
		}
	}
}

// removeTree is os.RemoveAll for a tree with read-only folders, as Go's module cache has.
func removeTree(path string) error {
	if err := os.RemoveAll(path); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	root, err := os.OpenRoot(path)
	if err != nil {
		return err
	}
	defer root.Close()
	err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		return root.Chmod(name, 0o700)
	})
	return errors.Join(err, os.RemoveAll(path))
}
