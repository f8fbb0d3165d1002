package workspace

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/idmap"
)

const (
	// placeholderMode has the sticky bit, which tells our empty folder from a user's.
	placeholderMode = fs.ModeSticky | 0o755

	holdAttempts = 100
	holdPause    = time.Millisecond
)

// A placeholder is an empty folder that stands in for a protected path which
// does not exist, since only what exists can be mounted read-only.
//
// Removing it would undo that mount in every sandbox, of any executor. So each
// holds a shared lock, and the last one out removes it. One that is left by a
// crash goes with the next sandbox.
type placeholder struct{ dir *os.File }

// holdPlace returns nil if the path needs no placeholder: it has a file of the
// user's, or nothing can be made there.
func holdPlace(path string, owner idmap.User) (*placeholder, error) {
	for range holdAttempts {
		err := os.Mkdir(path, placeholderMode)
		if errors.Is(err, unix.EROFS) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			return nil, nil
		} else if err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		if info, err := os.Lstat(path); err == nil && !hasPlaceholderMode(info) {
			return nil, nil
		}
		if held := lockPlaceholder(path, owner, err == nil); held != nil {
			return held, nil
		}
		time.Sleep(holdPause)
	}
	return nil, errors.New("another process keeps it locked")
}

func isPlaceholder(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && hasPlaceholderMode(info)
}

// hasPlaceholderMode is false of a shared folder such as /tmp, which is sticky too.
func hasPlaceholderMode(info fs.FileInfo) bool {
	return info.IsDir() && info.Mode()&(fs.ModeSticky|0o022) == fs.ModeSticky
}

// lockPlaceholder returns nil if the folder is being removed.
func lockPlaceholder(path string, owner idmap.User, created bool) *placeholder {
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil
	}
	p := &placeholder{dir}
	if unix.Flock(int(dir.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil || !p.inPlace() {
		dir.Close()
		return nil
	}
	if created {
		_ = dir.Chown(owner.UID, owner.GID) // It protects just as well if the file system refuses.
	}
	return p
}

func (p *placeholder) inPlace() bool {
	held, err1 := p.dir.Stat()
	named, err2 := os.Lstat(p.dir.Name())
	return err1 == nil && err2 == nil && os.SameFile(held, named)
}

func (p *placeholder) release() {
	fd := int(p.dir.Fd())
	if unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) == nil && p.inPlace() {
		if errors.Is(unix.Rmdir(p.dir.Name()), unix.ENOTEMPTY) {
			_ = p.dir.Chmod(0o755) // It has been put to use, and is the user's now.
		}
	}
	_ = unix.Flock(fd, unix.LOCK_UN) // A child between fork and exec would keep the lock.
	p.dir.Close()
}
