package filetree

import (
	"archive/tar"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

// Walk visits all that is in a folder, each folder before its contents, by its name relative to dir.
// It follows no link below dir. Nothing may write there meanwhile.
func Walk(ctx context.Context, dir string, visit func(name string, info fs.FileInfo) error) error {
	return walk(ctx, dir, ".", visit)
}

func walk(ctx context.Context, dir, below string, visit func(string, fs.FileInfo) error) error {
	entries, err := os.ReadDir(dir + "/" + below)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(below, entry.Name())
		info, err := entry.Info()
		if err == nil {
			err = visit(name, info)
		}
		if err == nil && info.IsDir() {
			err = walk(ctx, dir, name, visit)
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// Copy lays what is in one folder over what is in another, as Put would. Hard links become copies.
func Copy(ctx context.Context, from, to string, owner sandbox.User) error {
	return CopySome(ctx, from, to, owner, func(string, fs.FileInfo) bool { return true })
}

// CopySome is Copy of the entries that are wanted. It looks into every folder.
func CopySome(ctx context.Context, from, to string, owner sandbox.User, wanted func(name string, info fs.FileInfo) bool) error {
	tree, err := Open(to, owner)
	if err != nil {
		return err
	}
	defer tree.Close()
	return Walk(ctx, from, func(name string, info fs.FileInfo) error {
		if !wanted(name, info) {
			return nil
		}
		if err := tree.putCopy(from+"/"+name, name, info); err != nil {
			return fmt.Errorf("copy %q: %w", name, err)
		}
		return nil
	})
}

func (t *Tree) putCopy(source, name string, info fs.FileInfo) (err error) {
	entry := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
	var content *os.File
	switch info.Mode().Type() {
	case fs.ModeDir:
		entry.Typeflag = tar.TypeDir
	case fs.ModeSymlink:
		entry.Typeflag = tar.TypeSymlink
		entry.Linkname, err = os.Readlink(source)
	case 0:
		entry.Typeflag = tar.TypeReg
		content, err = os.OpenFile(source, os.O_RDONLY|unix.O_NOFOLLOW, 0)
		defer content.Close()
	default:
		return nil
	}
	if err != nil {
		return err
	}
	return t.Put(entry, content)
}

// A Size is how much a tree holds.
type Size struct{ Bytes, Entries int64 }

// blockBytes is the least room that an entry takes.
const blockBytes = 4 << 10

// Add counts one entry of this many bytes.
func (s *Size) Add(bytes int64) {
	s.Entries, s.Bytes = s.Entries+1, s.Bytes+max(bytes, blockBytes)
}

// Measure returns the size of all that can be seen in a folder. A file counts once for each of its names.
func Measure(dir string) (size Size) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			size.Add(info.Size())
		}
		if entry.IsDir() {
			inner := Measure(dir + "/" + entry.Name())
			size.Bytes, size.Entries = size.Bytes+inner.Bytes, size.Entries+inner.Entries
		}
	}
	return size
}
