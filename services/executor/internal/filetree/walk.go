package filetree

import (
	"context"
	"io/fs"
	"math"
	"os"
	"path"
	"syscall"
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
		if ctx.Err() != nil {
			break
		}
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

// firstNames has the name by which each file with hard links was first met.
type firstNames map[inode]string

type inode struct{ device, number uint64 }

// of returns the name that it is given, unless the file has been met by another.
func (f firstNames) of(name string, info fs.FileInfo) string {
	stat := info.Sys().(*syscall.Stat_t)
	if stat.Nlink < 2 || !info.Mode().IsRegular() {
		return name
	}
	file := inode{stat.Dev, stat.Ino}
	if _, met := f[file]; !met {
		f[file] = name
	}
	return f[file]
}

// A Size is how much a tree holds.
type Size struct{ Bytes, Entries int64 }

// blockBytes is the least room that an entry takes.
const blockBytes = 4 << 10

// Add counts one entry of this many bytes. The sum stops at the largest, since files with holes can be any length.
func (s *Size) Add(bytes int64) {
	s.Entries, s.Bytes = s.Entries+1, s.Bytes+min(max(bytes, blockBytes), math.MaxInt64-s.Bytes)
}

// Measure returns the size of all that can be seen in a folder. A file's bytes count once, however many names it has.
func Measure(dir string) (size Size) {
	size.addFolder(dir, firstNames{})
	return size
}

func (s *Size) addFolder(dir string, met firstNames) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		name := dir + "/" + entry.Name()
		if info, err := entry.Info(); err == nil && met.of(name, info) == name {
			s.Add(info.Size())
		} else {
			s.Add(0)
		}
		if entry.IsDir() {
			s.addFolder(name, met)
		}
	}
}
