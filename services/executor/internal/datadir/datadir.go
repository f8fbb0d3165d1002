// Package datadir lays out the executor's files:
//
//	workspaces/TENANT/WORKSPACE/  a managed workspace, or the record that it has left
//	repositories/TENANT/HASH/     a mirror of a git repository
//	images/TENANT/KEY/            a layer of an image, or the result of a set-up script
//	threads/TENANT/THREAD/        a thread's epoch, inputs, homes and /tmp
//	skills/TENANT/SKILL/          one version of a tenant's or the operator's skill
//	checkpoints/                  indexes, and checkpoints that wait for their upload
//	objects/                      the default object store
//	scratch/                      what is half made or half removed; emptied at each start
package datadir

import (
	"crypto/rand"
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

// The kinds of folder that Each visits.
const (
	Workspaces   = "workspaces"
	Repositories = "repositories"
	Images       = "images"
)

// A Dir is a data folder that this executor alone is using.
type Dir struct {
	// Path is absolute and free of links.
	Path string
	// LockID names what is locked, so no two live executors on a host have the same. A copy of the folder has another.
	LockID string
	lock   *os.File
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
	var locked unix.Stat_t
	err = unix.Fstat(int(lock.Fd()), &locked)
	d := &Dir{Path: path, LockID: fmt.Sprintf("%x.%x", locked.Dev, locked.Ino), lock: lock}
	if err := errors.Join(err, RemoveAll(d.scratch()), os.Mkdir(d.scratch(), 0o700)); err != nil {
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
	return d.place(Workspaces, tenant, "workspace_id", id)
}

// Repository returns where a mirror is kept.
func (d *Dir) Repository(tenant, name string) (string, error) {
	return d.place(Repositories, tenant, "a repository's name", name)
}

// Image returns where a part of an image is kept.
func (d *Dir) Image(tenant, key string) (string, error) {
	return d.place(Images, tenant, "an image's key", key)
}

// Skills returns where a tenant's skills are kept.
func (d *Dir) Skills(tenant string) (string, error) {
	return filepath.Join(d.Path, "skills", tenant), CheckID("tenant_id", tenant)
}

// Checkpoints returns the checkpoint store's private folder.
func (d *Dir) Checkpoints() string { return filepath.Join(d.Path, "checkpoints") }

// Objects returns the object store of an executor that is given no other.
func (d *Dir) Objects() string { return filepath.Join(d.Path, "objects") }

// Each visits the folders of all tenants' Workspaces, Repositories or Images.
func (d *Dir) Each(kind string, visit func(tenant, name, dir string) error) error {
	paths, err := fs.Glob(os.DirFS(d.Path), kind+"/*/*")
	for _, path := range paths {
		err = errors.Join(err, visit(filepath.Base(filepath.Dir(path)), filepath.Base(path), filepath.Join(d.Path, path)))
	}
	return err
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

// SetAside makes a tree vanish at once, even from a full disk, and returns what to remove
// in order to free its space. A tree that is not there is no error.
func (d *Dir) SetAside(path string) (string, error) {
	bin := filepath.Join(d.scratch(), rand.Text())
	if err := os.Rename(path, bin); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return bin, nil
}

// Discard sets a tree aside and removes it.
func (d *Dir) Discard(path string) error {
	bin, err := d.SetAside(path)
	if err != nil {
		return err
	}
	return RemoveAll(bin)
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

// TenantFolders returns a tenant's folders of every kind, including any that another release has left.
func (d *Dir) TenantFolders(tenant string) ([]string, error) {
	if err := CheckID("tenant_id", tenant); err != nil {
		return nil, err
	}
	folders, err := fs.Glob(os.DirFS(d.Path), "*/"+tenant)
	for i, folder := range folders {
		folders[i] = filepath.Join(d.Path, folder)
	}
	return folders, err
}
