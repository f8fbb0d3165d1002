package patch

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	pathpkg "path"
	"strings"
	"syscall"
)

// maxLinks is how many symbolic links one path may pass through, as in Linux.
const maxLinks = 40

// A picture shows the file system as it will be once the operations so far are written.
type picture struct {
	dir string
	// entries is keyed by paths with no link among their folders. Nil is a name that is not there.
	entries map[string]*node
	// inodes makes the hard links to a file share its node.
	inodes map[[2]uint64]*node
}

// A node is a file, a folder or a link.
type node struct {
	mode fs.FileMode
	size int64
	// target is where a link points.
	target string
	// source is where the content can be read. It is empty once it has been, and for a new node.
	source  string
	content string
	// planned says that a step will write the node, with whatever content it has by then.
	planned bool
}

func newPicture(dir string) *picture {
	return &picture{dir: dir, entries: map[string]*node{}, inodes: map[[2]uint64]*node{}}
}

// resolve returns the real path that name leads to, and its node if there is one.
// A link in the last place is followed only if follow is set.
func (p *picture) resolve(name string, follow bool) (string, *node, error) {
	if !pathpkg.IsAbs(name) {
		name = p.dir + "/" + name
	}
	path, rest, links := "/", name, 0
	for {
		var part string
		part, rest, _ = strings.Cut(strings.TrimLeft(rest, "/"), "/")
		next := pathpkg.Join(path, part)
		n, err := p.lookup(next)
		switch {
		case err != nil:
			return "", nil, err
		case n != nil && n.mode&fs.ModeSymlink != 0 && (follow || rest != ""):
			if links++; links > maxLinks {
				return "", nil, syscall.ELOOP
			}
			if rest = n.target + "/" + rest; pathpkg.IsAbs(n.target) {
				path = "/"
			}
		case rest == "":
			return next, n, nil
		case n != nil && !n.mode.IsDir():
			return "", nil, fmt.Errorf("%s is not a directory", next)
		default:
			path = next
		}
	}
}

func (p *picture) lookup(path string) (*node, error) {
	if n, known := p.entries[path]; known {
		return n, nil
	}
	// Nothing on the disk lies below a folder that is missing or yet to be made.
	if parent, known := p.entries[pathpkg.Dir(path)]; known && (parent == nil || parent.planned) {
		p.entries[path] = nil
		return nil, nil
	}
	n, err := p.stat(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	p.entries[path] = n
	return n, nil
}

func (p *picture) stat(path string) (*node, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return nil, err
	}
	n := &node{mode: info.Mode(), size: info.Size(), source: path}
	if n.mode&fs.ModeSymlink != 0 {
		n.target, err = os.Readlink(path)
		return n, err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && n.mode.IsRegular() {
		inode := [2]uint64{stat.Dev, stat.Ino}
		if p.inodes[inode] == nil {
			p.inodes[inode] = n
		}
		return p.inodes[inode], nil
	}
	return n, nil
}

// checkFile refuses all but a regular file.
func (n *node) checkFile() error {
	switch {
	case n == nil:
		return errors.New("no such file; check the path, which starts at the working directory")
	case n.mode.IsDir():
		return errors.New("it is a directory, and a patch works only on files")
	case !n.mode.IsRegular():
		return errors.New("it is a pipe, a socket or a device, and a patch works only on regular files")
	}
	return nil
}

// load makes the content of a regular file ready.
func (n *node) load() error {
	if err := n.checkFile(); err != nil || n.source == "" {
		return err
	}
	if n.size > maxFileBytes {
		return fmt.Errorf("it is larger than %d MiB; change it with a command", maxFileBytes>>20)
	}
	file, err := openRegular(n.source, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	var content strings.Builder
	content.Grow(int(n.size))
	if _, err := io.Copy(&content, io.LimitReader(file, maxFileBytes+1)); err != nil {
		return err
	}
	if content.Len() > maxFileBytes {
		return errors.New("it grew while it was read")
	}
	n.content, n.source = content.String(), ""
	return nil
}

// openRegular does not block, even if a pipe has taken the file's place.
func openRegular(path string, flag int) (*os.File, error) {
	file, err := os.OpenFile(path, flag|syscall.O_NONBLOCK|syscall.O_NOCTTY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, errors.New("it is no longer a regular file")
	}
	return file, nil
}
