package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/spindle/spindle/services/executor/internal/durable"
)

// A folder has a file for each object. Several executors may share it.
type folder struct {
	root string
	// shape keeps Delete from removing a folder that Put has just made. Against another executor, Put fails and is repeated.
	shape sync.RWMutex
}

func openFolder(path string) (*folder, error) {
	if path == "" {
		return nil, errors.New("it has no path")
	}
	root, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	return &folder{root: root}, durable.MkdirAll(root)
}

func (f *folder) Put(_ context.Context, key string, content *io.SectionReader) error {
	f.shape.RLock()
	defer f.shape.RUnlock()
	path := filepath.Join(f.root, key)
	if err := f.present(); err != nil {
		return err
	}
	if err := durable.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	return durable.Replace(path, content)
}

// present tells a store that is not mounted from one that lacks an object.
func (f *folder) present() error {
	_, err := os.Stat(f.root)
	return err
}

func (f *folder) Get(_ context.Context, key string, offset, length int64) ([]byte, error) {
	file, err := os.Open(filepath.Join(f.root, key))
	if errors.Is(err, fs.ErrNotExist) && f.present() == nil {
		return nil, fmt.Errorf("%w: %s", ErrNotFound, key)
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data := make([]byte, max(0, min(length, info.Size()-offset)))
	_, err = file.ReadAt(data, offset)
	return data, err
}

func (f *folder) List(_ context.Context, folder string) ([]string, error) {
	entries, err := os.ReadDir(filepath.Join(f.root, folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, f.present()
	}
	keys := make([]string, len(entries))
	for i, entry := range entries {
		keys[i] = folder + entry.Name()
	}
	return keys, err
}

func (f *folder) Delete(_ context.Context, key string) error {
	path := filepath.Join(f.root, key)
	if err := os.Remove(path); errors.Is(err, fs.ErrNotExist) {
		return f.present()
	} else if err != nil {
		return err
	}
	f.shape.Lock()
	defer f.shape.Unlock()
	for path = filepath.Dir(path); path != f.root && os.Remove(path) == nil; {
		path = filepath.Dir(path)
	}
	return nil
}

func (f *folder) Clear(_ context.Context, folder string) error {
	return errors.Join(os.RemoveAll(filepath.Join(f.root, folder)), f.present())
}
