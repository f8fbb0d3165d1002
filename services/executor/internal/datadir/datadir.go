// Package datadir lays out the executor's files:
//
//	workspaces/TENANT/WORKSPACE/  a managed workspace
//	threads/TENANT/THREAD/        a thread's epoch, inputs, homes and /tmp
//	scratch/                      what is half made or half removed; emptied at each start
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/fault"
)

var idPattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)

const maxIDBytes = 128

// A Dir is a data folder that this executor alone is using.
type Dir struct {
	// Path is absolute and free of links.
	Path string
	lock *os.File
}

// Open makes the folder if need be, and locks it.
func Open(path string) (*Dir, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		err = os.MkdirAll(path, 0o700)
	}
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return nil, fmt.Errorf("open the executor's data folder: %w", err)
	}
	lock, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		lock.Close()
		return nil, fmt.Errorf("another executor is using %s: stop it, or give this one another data folder (%w)", path, err)
	}
	d := &Dir{Path: path, lock: lock}
	if err := errors.Join(RemoveAll(d.scratch()), os.Mkdir(d.scratch(), 0o700)); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Close empties the scratch space and lets another executor have the folder.
func (d *Dir) Close() error {
	// A child between fork and exec shares the lock, so closing alone may not free it.
	return errors.Join(RemoveAll(d.scratch()), unix.Flock(int(d.lock.Fd()), unix.LOCK_UN), d.lock.Close())
}

// CheckID refuses an id that could not be one name in a path.
func CheckID(field, id string) error {
	if len(id) > maxIDBytes || !idPattern.MatchString(id) {
		return fault.Invalid.Errorf("%s must be 1 to %d letters, digits, dots, dashes or underscores, and not start with a dot or dash", field, maxIDBytes)
	}
	return nil
}

// Workspace returns where a managed workspace is kept.
func (d *Dir) Workspace(tenant, id string) (string, error) {
	return d.place("workspaces", tenant, "workspace_id", id)
}

// Thread returns where a thread's own files are kept.
func (d *Dir) Thread(tenant, id string) (string, error) {
	return d.place("threads", tenant, "thread_id", id)
}

func (d *Dir) place(kind, tenant, field, id string) (string, error) {
	if err := CheckID("tenant_id", tenant); err != nil {
		return "", err
	}
	if err := CheckID(field, id); err != nil {
		return "", err
	}
	return d.Path + "/" + kind + "/" + tenant + "/" + id, nil
}

func (d *Dir) scratch() string { return filepath.Join(d.Path, "scratch") }

// Scratch returns a new, empty folder, from which things can be renamed into place.
func (d *Dir) Scratch() (string, error) { return os.MkdirTemp(d.scratch(), "") }

// WriteFile puts a file in place whole, making its folders.
func (d *Dir) WriteFile(path string, data []byte, mode fs.FileMode) error {
	file, err := os.CreateTemp(d.scratch(), "")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Chmod(mode), file.Close(), os.MkdirAll(filepath.Dir(path), 0o700)); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name()) // The next start would remove it too.
	}
	return err
}

// Discard makes a tree vanish at once, calls beforeRemoval, and then frees its
// space. A tree that is not there is no error.
func (d *Dir) Discard(path string, beforeRemoval func()) error {
	bin, err := d.Scratch()
	if err != nil {
		return err
	}
	if err = os.Rename(path, filepath.Join(bin, "tree")); errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	beforeRemoval()
	return errors.Join(err, RemoveAll(bin))
}

// RemoveAll is os.RemoveAll for a tree that may have read-only folders. It follows no links.
func RemoveAll(path string) error {
	if err := os.RemoveAll(path); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	parent, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer parent.Close()
	return errors.Join(unlock(parent, filepath.Base(path)), os.RemoveAll(path))
}

// unlock gives a folder, and all folders in it, back to their owner.
func unlock(parent *os.Root, name string) error {
	if err := parent.Chmod(name, 0o700); err != nil {
		return err
	}
	root, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	defer root.Close()
	entries, err := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		if entry.IsDir() && err == nil {
			err = unlock(root, entry.Name())
		}
	}
	return err
}
