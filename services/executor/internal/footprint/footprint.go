// Package footprint measures the disk space of folders that a tenant controls, and may be changing.
// It follows no link, and reads no file.
package footprint

import (
	"context"
	"errors"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// EntryBytes is the least that a file, link or folder counts for, so that a limit on bytes bounds inodes too.
	EntryBytes = 4096
	// MaxDepth is how far folders are followed, each with a descriptor. No path can name a deeper one.
	MaxDepth = 2048
	// Unknown is what a folder counts for if it cannot be looked into. It is past any limit.
	Unknown = 1 << 60

	// MaxFresh is how many entries may change under a walk that is past its limit, before it gives up.
	MaxFresh = 4096

	batch = 1024
)

// A Root is a file or folder to measure.
type Root struct {
	Path string
	// Since is set for one that has its owner's files too. Then only what has changed since counts.
	Since time.Time
	// Exempt names an entry of the folder that counts only for what it has past ExemptBytes.
	Exempt      string
	ExemptBytes int64
}

// Of returns the bytes that some roots take. It means nothing if ctx has ended.
//
// Files can be made as quickly as they are counted, and then a walk would never end. So one
// that is past a limit, and keeps finding entries that are newer than itself, reports that it was outrun.
func Of(ctx context.Context, roots []Root, limit int64) (bytes int64, outrun bool) {
	w := walk{limit: limit, began: time.Now()}
	for _, w.root = range roots {
		w.visit(ctx, unix.AT_FDCWD, w.root.Path, 0)
	}
	return w.total, w.outrun()
}

// Taken returns the bytes in use on the file system of a path, counted so that no root there can grow by more.
func Taken(path string) int64 {
	var disk unix.Statfs_t
	_ = unix.Statfs(path, &disk) // What is gone takes nothing.
	return int64(disk.Blocks-disk.Bfree)*disk.Bsize + int64(disk.Files-disk.Ffree)*EntryBytes
}

type walk struct {
	root         Root
	began        time.Time
	limit, total int64
	// fresh counts the entries that have changed since the walk began.
	fresh int
}

func (w *walk) outrun() bool { return w.fresh > MaxFresh && w.total > w.limit }

func (w *walk) visit(ctx context.Context, parent int, name string, depth int) {
	var stat unix.Stat_t
	if unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return
	}
	isDir := stat.Mode&unix.S_IFMT == unix.S_IFDIR
	size := stat.Blocks * 512
	if !isDir && stat.Nlink > 1 {
		size /= int64(stat.Nlink)
	}
	changed := time.Unix(stat.Ctim.Unix())
	if changed.After(w.began) && changed.Before(time.Now()) {
		w.fresh++
	}
	if !changed.Before(w.root.Since) {
		w.add(max(size, EntryBytes))
	}
	switch {
	case !isDir:
	case depth == MaxDepth:
		w.add(Unknown)
	case stat.Mode&0o500 != 0o500 && os.Geteuid() != 0 && w.root.Since.IsZero():
		w.enterLocked(ctx, parent, name, stat.Mode&0o7777, depth)
	default:
		w.enter(ctx, parent, name, depth)
	}
}

func (w *walk) add(size int64) { w.total = min(w.total+size, Unknown) }

func (w *walk) enter(ctx context.Context, parent int, name string, depth int) {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	for err == nil && ctx.Err() == nil && !w.outrun() {
		var names []string
		names, err = dir.Readdirnames(batch)
		for _, name := range names {
			before := w.total
			if w.visit(ctx, fd, name, depth+1); depth == 0 && name == w.root.Exempt && w.total < Unknown {
				w.total = max(before, w.total-w.root.ExemptBytes)
			}
		}
	}
}

// enterLocked lends itself the rights that a command has taken from the folder's owner, who is also the executor's user.
func (w *walk) enterLocked(ctx context.Context, parent int, name string, mode uint32, depth int) {
	fd, err := unix.Openat(parent, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	self := "/proc/self/fd/" + strconv.Itoa(fd)
	if errors.Is(unix.Chmod(self, mode|0o500), unix.EPERM) {
		return
	}
	defer unix.Chmod(self, mode) //nolint:errcheck // It has just worked.
	w.enter(ctx, fd, ".", depth)
}
