package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spindle/spindle/internal/bootstrap"
	"github.com/spindle/spindle/internal/keyfile"
)

const (
	// folderName is the one entry that a cluster makes in a data folder.
	folderName = "spindle.data"
	keyName    = "token"
	// lockGrace is how long a process that was just killed may take to let go of its folder.
	lockGrace = 500 * time.Millisecond
)

// A Folder is a cluster's private folder, which this process alone is using.
type Folder struct {
	// Path is absolute.
	Path string
	// handle holds the lock.
	handle    *os.File
	temporary bool
}

// OpenFolder returns the private folder within dataDir, making both if need be.
// Whatever else dataDir holds is left alone.
func OpenFolder(dataDir string) (*Folder, error) {
	path, err := filepath.Abs(filepath.Join(dataDir, folderName))
	if err == nil {
		err = os.MkdirAll(dataDir, 0o755)
	}
	if err == nil {
		err = os.MkdirAll(path, 0o700)
	}
	var folder *Folder
	if err == nil {
		folder, err = lockFolder(path, lockGrace)
	}
	switch {
	case errors.Is(err, syscall.EWOULDBLOCK):
		return nil, fmt.Errorf("another spindle dev is using %s: stop it, or choose another folder with --data-dir", filepath.Dir(path))
	case err != nil:
		return nil, fmt.Errorf("%w: choose another folder with --data-dir", err)
	}
	// The data folder may be in a repository.
	if err := os.WriteFile(folder.join(".gitignore"), []byte("*\n"), 0o600); err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return folder, nil
}

func lockFolder(path string, grace time.Duration) (*Folder, error) {
	handle, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	if err = makePrivate(handle); err == nil {
		err = lock(handle, grace)
	}
	if err != nil {
		handle.Close()
		return nil, err
	}
	return &Folder{Path: path, handle: handle}, nil
}

func makePrivate(dir *os.File) error {
	info, err := dir.Stat()
	if err != nil {
		return err
	}
	if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != os.Geteuid() {
		return fmt.Errorf("%s belongs to another user (%d)", dir.Name(), owner)
	}
	return dir.Chmod(0o700)
}

func lock(file *os.File, grace time.Duration) error {
	for deadline := time.Now().Add(grace); ; time.Sleep(10 * time.Millisecond) {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) || time.Now().After(deadline) {
			return err
		}
	}
}

// Close lets go of the folder, and removes a temporary one.
func (f *Folder) Close() (err error) {
	if f.temporary {
		err = removeTree(f.Path)
	}
	return errors.Join(err, f.handle.Close())
}

// KeyPath returns the file in which Key keeps the key.
func (f *Folder) KeyPath() string { return f.join(keyName) }

// Key returns the folder's operator key, which it makes the first time.
func (f *Folder) Key() (string, error) { return f.keep(keyName, bootstrap.OperatorKey) }

// keep returns the key in one of the folder's files, which it makes if need be.
func (f *Folder) keep(name string, kind bootstrap.Key) (string, error) {
	if f.temporary {
		return kind.Generate(), nil
	}
	key, err := keyfile.Read(f.join(name))
	if key != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	key = kind.Generate()
	return key, keyfile.Write(f.join(name), key+"\n")
}

// NewKey returns a random key.
func NewKey() string { return bootstrap.OperatorKey.Generate() }

func (f *Folder) join(name string) string { return filepath.Join(f.Path, name) }
