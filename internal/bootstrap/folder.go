package bootstrap

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/spindle/spindle/internal/keyfile"
)

// A Folder keeps each key in a folder of its own, so that a service can be given only those that it needs.
type Folder string

// Place implements Safe.
func (f Folder) Place(key Key) string { return filepath.Join(string(f), string(key), "value") }

// Update implements Safe.
func (f Folder) Update(_ context.Context, change func(map[Key]string) (map[Key]string, error)) error {
	lock, err := f.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	kept := map[Key]string{}
	for _, key := range Keys {
		if kept[key], err = keyfile.Read(f.Place(key)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	made, err := change(kept)
	for key, value := range made {
		err = errors.Join(err, keyfile.Write(f.Place(key), value+"\n"))
	}
	return err
}

// lock waits for any other bootstrap. It locks a key's folder, as the one around that may be read-only.
func (f Folder) lock() (*os.File, error) {
	dir := filepath.Dir(f.Place(EncryptionKey))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}
