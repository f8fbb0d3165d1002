package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// A descriptor is an open file or folder of a tree. Its methods take one name in it, and follow no link.
// They are bare system calls because a walk makes little else.
type descriptor int

const (
	workingDir descriptor = unix.AT_FDCWD
	closed     descriptor = -1
)

var (
	direntBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}
	isRoot        = sync.OnceValue(func() bool { return os.Geteuid() == 0 })
)

// call repeats an interrupted system call, and names one that fails.
func call(verb, name string, do func() error) error {
	for {
		if err := do(); err == nil {
			return nil
		} else if !errors.Is(err, unix.EINTR) {
			return fmt.Errorf("%s %.200q: %w", verb, name, err)
		}
	}
}

func (d descriptor) close() {
	if d != closed {
		unix.Close(int(d))
	}
}

func (d descriptor) stat(name string, stat *unix.Stat_t) error {
	return call("examine", name, func() error { return unix.Fstatat(int(d), name, stat, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) })
}

// open never waits, whatever the name has become. A file that it makes is its owner's alone.
func (d descriptor) open(name string, flags int) (descriptor, error) {
	fd := int(closed)
	err := call("open", name, func() (err error) {
		fd, err = unix.Openat(int(d), name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0o600)
		return err
	})
	return descriptor(fd), err
}

// chmod goes through a descriptor, since fchmodat follows links.
func (d descriptor) chmod(name string, mode uint32) error {
	held, err := d.open(name, unix.O_PATH)
	if err != nil {
		return err
	}
	defer held.close()
	return call("set the mode of", name, func() error { return unix.Chmod("/proc/self/fd/"+strconv.Itoa(int(held)), mode&^unix.S_IFMT) })
}

// unlock gives a file's or folder's owner these rights, if they are lacking and needed, and says whether it did.
func (d descriptor) unlock(name string, stat *unix.Stat_t, rights uint32) (bool, error) {
	if stat.Mode&rights == rights || isRoot() && unix.Faccessat2(int(d), name, rights>>6, unix.AT_EACCESS|unix.AT_SYMLINK_NOFOLLOW) == nil {
		return false, nil
	}
	return true, d.chmod(name, stat.Mode|rights)
}

// read calls use with a file or folder open for reading, even one that its mode forbids.
func (d descriptor) read(name string, stat *unix.Stat_t, use func(descriptor) error) error {
	rights, flags := uint32(unix.S_IRUSR), unix.O_RDONLY
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		rights, flags = rights|unix.S_IXUSR, flags|unix.O_DIRECTORY
	}
	unlocked, err := d.unlock(name, stat, rights)
	if err != nil {
		return err
	}
	opened, err := d.open(name, flags)
	if err != nil && unlocked {
		return errors.Join(err, d.chmod(name, stat.Mode))
	} else if err != nil {
		return err
	}
	defer opened.close()
	if err = use(opened); unlocked {
		err = errors.Join(err, call("set the mode of", name, func() error { return unix.Fchmod(int(opened), stat.Mode&^unix.S_IFMT) }))
	}
	return err
}

// enter opens a folder for changes, and leaves it unlocked.
func (d descriptor) enter(name string, stat *unix.Stat_t) (descriptor, error) {
	if _, err := d.unlock(name, stat, unix.S_IRWXU); err != nil {
		return closed, err
	}
	return d.open(name, unix.O_DIRECTORY)
}

// names lists a folder that has just been opened, in order.
func (d descriptor) names() ([]string, error) {
	scratch := direntBuffers.Get().(*[32 << 10]byte)
	defer direntBuffers.Put(scratch)
	var names []string
	for int64(len(names)) <= maxEntries {
		var count int
		err := call("list", ".", func() (err error) {
			count, err = unix.ReadDirent(int(d), scratch[:])
			return err
		})
		if err != nil || count == 0 {
			slices.Sort(names)
			return names, err
		}
		_, _, names = unix.ParseDirent(scratch[:count], -1, names)
	}
	return nil, errTooMany
}

func (d descriptor) readlink(name string) (string, error) {
	var target [unix.PathMax]byte
	var count int
	err := call("read the link", name, func() (err error) {
		count, err = unix.Readlinkat(int(d), name, target[:])
		return err
	})
	return string(target[:max(count, 0)]), err
}

// ReadAt is as for io.ReaderAt.
func (d descriptor) ReadAt(into []byte, at int64) (total int, err error) {
	for total < len(into) {
		count, err := unix.Pread(int(d), into[total:], at+int64(total))
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return total, os.NewSyscallError("read", err)
		case count == 0:
			return total, io.EOF
		default:
			total += count
		}
	}
	return total, nil
}

func (d descriptor) writeAt(content []byte, at int64) error {
	for len(content) > 0 {
		count, err := unix.Pwrite(int(d), content, at)
		if err == nil {
			content, at = content[count:], at+int64(count)
		} else if !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("write", err)
		}
	}
	return nil
}
