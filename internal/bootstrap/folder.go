package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spindle/spindle/internal/text"
)

const maxKeyFileBytes = 64 << 10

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
		if kept[key], err = ReadKeyFile(f.Place(key)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	made, err := change(kept)
	for key, value := range made {
		err = errors.Join(err, WriteKeyFile(f.Place(key), value))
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

// ReadKeyFile returns the key in a file, less the space around it.
func ReadKeyFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxKeyFileBytes+1))
	if len(data) > maxKeyFileBytes {
		return "", fmt.Errorf("%s is larger than the limit of %d KiB", path, maxKeyFileBytes>>10)
	}
	content, _ := text.FromFile(data)
	return strings.TrimSpace(content), err
}

// WriteKeyFile replaces a private file whole, and returns once a power cut cannot undo that.
func WriteKeyFile(path, key string) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, ".draft")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(key + "\n")
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
