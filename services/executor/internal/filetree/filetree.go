// Package filetree reads and writes a folder that a tenant has filled, as if it were the root:
// neither ".." nor a link, absolute or not, leads out of it.
package filetree

import (
	"archive/tar"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/idmap"
)

// The owner of a tree stands in for root, whom no mode keeps out.
const (
	ownerFolderBits = 0o700
	ownerFileBits   = 0o600
)

// A Tree is for one goroutine. Nothing else may write to its folder meanwhile.
type Tree struct {
	root  *os.File
	owner idmap.User
	// last is the folder that was written to last, which is most often the next one too.
	last *os.File
}

// Open returns the tree at dir. All that is put there belongs to owner.
func Open(dir string, owner idmap.User) (*Tree, error) {
	root, err := os.OpenFile(dir, unix.O_PATH|unix.O_DIRECTORY, 0)
	return &Tree{root: root, owner: owner}, err
}

// Close releases the folder.
func (t *Tree) Close() {
	t.forgetLast()
	t.root.Close()
}

func (t *Tree) forgetLast() {
	t.last.Close()
	t.last = nil
}

func (t *Tree) open(name string, flags uint64) (*os.File, error) {
	how := &unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS}
	for {
		// Any rename on the host can make the kernel unsure of a "..".
		if fd, err := unix.Openat2(int(t.root.Fd()), name, how); err == nil {
			return os.NewFile(uintptr(fd), name), nil
		} else if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
			return nil, &fs.PathError{Op: "open", Path: name, Err: err}
		}
	}
}

// PathOf returns a path that leads to an open file for as long as it stays open.
func PathOf(file *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(file.Fd())) }

// Resolve returns the absolute path, free of links, to which a name leads in the tree, and what is there.
func (t *Tree) Resolve(name string) (string, fs.FileInfo, error) {
	file, err := t.open(name, unix.O_PATH)
	if err != nil {
		return "", nil, err
	}
	defer file.Close()
	top, err1 := os.Readlink(PathOf(t.root))
	actual, err2 := os.Readlink(PathOf(file))
	info, err3 := file.Stat()
	return path.Join("/", strings.TrimPrefix(actual, top)), info, cmp.Or(err1, err2, err3)
}

// Read copies up to maxBytes of a regular file.
func (t *Tree) Read(name string, to io.Writer, maxBytes int64) error {
	file, err := t.open(name, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return err
	}
	defer file.Close()
	switch info, err := file.Stat(); {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errors.New(name + " is not a regular file")
	case info.Size() > maxBytes:
		return errors.New(name + " has more than " + strconv.FormatInt(maxBytes, 10) + " bytes")
	}
	_, err = io.Copy(to, io.LimitReader(file, maxBytes))
	return err
}

// List returns the names in a folder.
func (t *Tree) List(name string) ([]string, error) {
	folder, err := t.open(name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return folder.Readdirnames(0)
}

// IsAbsent reports whether an error means that there is no such file or folder.
func IsAbsent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) }

// Remove removes whatever has this name, with all that is in it. That there is nothing is no error.
func (t *Tree) Remove(name string) error {
	dir, base := path.Split(path.Join("/", name))
	if base == "" {
		return errors.New("the root cannot be removed")
	}
	t.forgetLast()
	parent, err := t.open(dir, unix.O_PATH|unix.O_DIRECTORY)
	if IsAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer parent.Close()
	return os.RemoveAll(PathOf(parent) + "/" + base)
}

// MakeFolder makes a folder and those above it, unless it is there.
func (t *Tree) MakeFolder(name string) error {
	_, err := t.enter(path.Join("/", name))
	return err
}

// enter returns a descriptor of a folder, which it makes if need be. That lasts until the next call.
func (t *Tree) enter(dir string) (int, error) {
	if t.last != nil && t.last.Name() == dir {
		return int(t.last.Fd()), nil
	}
	folder, err := t.open(dir, unix.O_PATH|unix.O_DIRECTORY)
	if errors.Is(err, fs.ErrNotExist) && dir != "/" {
		if err = t.Put(&tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: 0o755}, nil); err == nil {
			folder, err = t.open(dir, unix.O_PATH|unix.O_DIRECTORY)
		}
	}
	if err != nil {
		return 0, err
	}
	t.forgetLast()
	t.last = folder
	return int(folder.Fd()), nil
}

// Put makes a file, a folder or a link, in place of whatever has its name, except that two folders merge.
// It keeps modes and the times of files, but no owners, attributes, or setuid and setgid bits.
// Devices and pipes are passed over.
func (t *Tree) Put(entry *tar.Header, content io.Reader) error {
	return t.PutWith(entry, func(file *os.File) error {
		_, err := io.Copy(file, content)
		return err
	})
}

// PutWith is Put, with a function that writes the content if the entry is a regular file.
func (t *Tree) PutWith(entry *tar.Header, fill func(*os.File) error) error {
	name := path.Join("/", entry.Name) //nolint:gosec // The kernel resolves it within the tree.
	if name == "/" {
		return nil
	}
	err := t.create(name, entry, fill)
	if errors.Is(err, fs.ErrExist) {
		if err = t.Remove(name); err == nil {
			err = t.create(name, entry, fill)
		}
	}
	return err
}

// create fails with fs.ErrExist, having read nothing, if something is in the way.
func (t *Tree) create(name string, entry *tar.Header, fill func(*os.File) error) error {
	parent, err := t.enter(path.Dir(name))
	if err != nil {
		return err
	}
	base, mode := path.Base(name), uint32(entry.Mode)&0o777
	switch entry.Typeflag {
	case tar.TypeDir:
		return t.createFolder(parent, base, mode|ownerFolderBits)
	case tar.TypeLink:
		return t.createHardLink(parent, base, path.Join("/", entry.Linkname)) //nolint:gosec // The kernel resolves it within the tree.
	case tar.TypeSymlink:
		err = unix.Symlinkat(entry.Linkname, parent, base)
	case tar.TypeReg, tar.TypeGNUSparse:
		err = createFile(parent, base, mode|ownerFileBits, fill)
	default:
		return nil
	}
	if err != nil {
		return err
	}
	modified := unix.Timespec{Sec: entry.ModTime.Unix(), Nsec: int64(entry.ModTime.Nanosecond())}
	return cmp.Or(t.own(parent, base), unix.UtimesNanoAt(parent, base, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW))
}

func (t *Tree) own(parent int, base string) error {
	return unix.Fchownat(parent, base, t.owner.UID, t.owner.GID, unix.AT_SYMLINK_NOFOLLOW)
}

func (t *Tree) createFolder(parent int, base string, mode uint32) error {
	var found unix.Stat_t
	if err := unix.Mkdirat(parent, base, mode); err != nil &&
		(unix.Fstatat(parent, base, &found, unix.AT_SYMLINK_NOFOLLOW) != nil || found.Mode&unix.S_IFMT != unix.S_IFDIR) {
		return err
	}
	return cmp.Or(t.own(parent, base), unix.Fchmodat(parent, base, mode, 0))
}

func (t *Tree) createHardLink(parent int, base, to string) error {
	from, err := t.open(path.Dir(to), unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer from.Close()
	return os.NewSyscallError("link to "+strconv.Quote(to), unix.Linkat(int(from.Fd()), path.Base(to), parent, base, 0))
}

func createFile(parent int, base string, mode uint32, fill func(*os.File) error) error {
	fd, err := unix.Openat(parent, base, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, ownerFileBits)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), base)
	return cmp.Or(fill(file), file.Chmod(fs.FileMode(mode)), file.Close())
}
