package filetree

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/idmap"
)

// Copy lays what is in one folder over what is in another, as Put would. It keeps holes and hard links, so the copy takes
// no more room than the original. The budget is charged what a reader would find: each name, at its whole length.
func Copy(ctx context.Context, from, to string, owner idmap.User, budget *Budget) error {
	return CopySome(ctx, from, to, owner, budget, func(string, fs.FileInfo) bool { return true })
}

// CopySome is Copy of the entries that are wanted. It looks into every folder.
func CopySome(ctx context.Context, from, to string, owner idmap.User, budget *Budget, wanted func(name string, info fs.FileInfo) bool) error {
	tree, err := Open(to, owner)
	if err != nil {
		return err
	}
	defer tree.Close()
	c := copier{from: from, to: tree, budget: budget, copied: firstNames{}}
	return Walk(ctx, from, func(name string, info fs.FileInfo) error {
		if !wanted(name, info) {
			return nil
		}
		if err := c.copy(ctx, name, info); err != nil {
			return fmt.Errorf("copy %q: %w", name, err)
		}
		return nil
	})
}

type copier struct {
	from   string
	to     *Tree
	budget *Budget
	copied firstNames
}

func (c copier) copy(ctx context.Context, name string, info fs.FileInfo) error {
	err := c.budget.Admit(info.Size())
	if err != nil {
		return err
	}
	source, entry := c.from+"/"+name, &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
	switch first := c.copied.of(name, info); {
	case first != name:
		entry.Typeflag, entry.Linkname = tar.TypeLink, first
	case info.IsDir():
		entry.Typeflag = tar.TypeDir
	case info.Mode().IsRegular():
		entry.Typeflag = tar.TypeReg
	case info.Mode().Type() == fs.ModeSymlink:
		entry.Typeflag = tar.TypeSymlink
		if entry.Linkname, err = os.Readlink(source); err != nil {
			return err
		}
	default:
		return nil
	}
	return c.to.PutWith(entry, func(file *os.File) error { return c.fill(ctx, file, source, info.Size()) })
}

// fill writes only those stretches of a file that have data.
func (c copier) fill(ctx context.Context, file *os.File, source string, size int64) error {
	original, err := os.OpenFile(source, os.O_RDONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer original.Close()
	for done := int64(0); done < size; {
		start, err := original.Seek(done, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || start >= size {
			return file.Truncate(size)
		}
		end, err1 := original.Seek(start, unix.SEEK_HOLE)
		_, err2 := original.Seek(start, io.SeekStart)
		_, err3 := file.Seek(start, io.SeekStart)
		if err := cmp.Or(err, err1, err2, err3); err != nil {
			return err
		}
		done = min(end, size)
		if err := c.budget.Transfer(ctx, file, original, done-start); err != nil {
			return err
		}
	}
	return nil
}
