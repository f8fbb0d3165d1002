package checkpoint

import (
	"crypto/sha256"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// keptMode is the part of a mode that a checkpoint has.
const keptMode = unix.S_IFMT | unix.S_ISVTX | 0o777

type digest = [sha256.Size]byte

// A blob says where a piece of a file, or a page of a folder's listing, is stored.
type blob struct {
	hash digest
	size int64
	// pack is empty for a hole.
	pack           string
	offset, length uint32
}

func (b blob) isHole() bool { return b.pack == "" }

func sameContent(a, b []blob) bool {
	return slices.EqualFunc(a, b, func(a, b blob) bool { return a.hash == b.hash && a.size == b.size })
}

// A node is a file, folder or link of a checkpoint. One that is in a listing changes no more,
// but for its record, so listings share what they have in common.
type node struct {
	name     string
	mode     uint32
	modified unix.Timespec
	target   string
	blobs    []blob
	// children are in the order of their names.
	children []*node
	// stamp, unless it is zero, says that what has this stamp on the local disk has this content.
	// For a folder, that is the names of its children.
	stamp stamp
	// record is where the index has a folder's children, or zero.
	record int64
}

func nodeOf(name string, stat *unix.Stat_t) *node {
	return &node{name: name, mode: stat.Mode & keptMode, modified: stat.Mtim}
}

func (n *node) kind() uint32 { return n.mode & unix.S_IFMT }

func (n *node) isFolder() bool { return n != nil && n.kind() == unix.S_IFDIR }

func (n *node) isFile() bool { return n != nil && n.kind() == unix.S_IFREG }

// size is a file's.
func (n *node) size() (total int64) {
	for _, b := range n.blobs {
		total += b.size
	}
	return total
}

// weight is what nodes count for against maxEntries, less what is in them.
func weight(nodes []*node) (total int64) {
	for _, n := range nodes {
		total += int64(max(1, len(n.blobs)))
	}
	return total
}

// child returns nil if there is none, or no n.
func (n *node) child(name string) *node {
	if n == nil {
		return nil
	}
	at, found := slices.BinarySearchFunc(n.children, name, func(c *node, name string) int { return strings.Compare(c.name, name) })
	if !found {
		return nil
	}
	return n.children[at]
}

// visit calls see for n, if there is one, and all that is in it.
func (n *node) visit(see func(*node)) {
	if n == nil {
		return
	}
	see(n)
	for _, c := range n.children {
		c.visit(see)
	}
}

// sameEntry reports whether a page would list the two alike.
func sameEntry(a, b *node) bool {
	return a == b || a != nil && b != nil &&
		a.name == b.name && a.mode == b.mode && a.modified == b.modified && a.target == b.target && slices.Equal(a.blobs, b.blobs)
}

// unchanged reports whether n is surely still what is on the disk.
func (n *node) unchanged(stat *unix.Stat_t) bool {
	return n != nil && n.stamp == stampOf(stat) && n.mode == stat.Mode&keptMode && n.modified == stat.Mtim &&
		(!n.isFile() || n.size() == stat.Size)
}

// A stamp changes with every write, and no command can set it back.
type stamp struct {
	inode   uint64
	changed int64
}

func stampOf(stat *unix.Stat_t) stamp { return stamp{stat.Ino, stat.Ctim.Nano()} }

// fileClock returns a time before which no later write is dated.
func fileClock() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // The zero time trusts no stamp.
	return now.Nano()
}

// settledBy returns zero if a write after now, a fileClock, could leave the stamp as it is.
func (s stamp) settledBy(now int64) stamp {
	if s.changed%1e9 == 0 {
		now -= 2e9 // Some filesystems keep only seconds, or even ones.
	}
	if s.changed < now {
		return s
	}
	return stamp{}
}
