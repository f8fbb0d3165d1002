package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/services/executor/internal/fanout"
)

// maxWalkers bounds the goroutines that read or write one tree.
const maxWalkers = 16

// errChanged ends a scan that only compares.
var errChanged = errors.New("the tree has changed")

// newWalkers has more helpers than there are processors, since some only wait for those whom they recruited.
func newWalkers() fanout.Crew { return fanout.NewCrew(min(2*runtime.GOMAXPROCS(0), maxWalkers)) }

// A scanner lists a tree, and reads only what may differ from an earlier listing.
type scanner struct {
	ctx  context.Context
	crew fanout.Crew
	// packer takes what is new. Without one, anything new is errChanged.
	packer  *packer
	now     int64
	entries atomic.Int64
	omitted omissions
	// linked has, by inode, a function that returns the node of a file with several names.
	linked sync.Map
}

// A place is where a scan is.
type place struct {
	folder descriptor
	name   string
	depth  int
	above  *place
}

func newScanner(ctx context.Context, into *packer) *scanner {
	return &scanner{ctx: ctx, crew: newWalkers(), packer: into, now: fileClock()}
}

// scan returns the listing of the folder at root. It shares with prior, which may be nil, all that is unchanged.
func (s *scanner) scan(root string, prior *node) (*node, error) {
	var stat unix.Stat_t
	if err := workingDir.stat(root, &stat); err != nil {
		return nil, err
	} else if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return nil, fmt.Errorf("%s is not a folder", root)
	}
	return s.update(place{folder: workingDir, name: root}, nodeOf("", &stat), stat, prior)
}

// visit returns nil for what is left out.
func (s *scanner) visit(at place, prior *node) (*node, error) {
	var stat unix.Stat_t
	if err := at.folder.stat(at.name, &stat); err != nil {
		return nil, ignore(err, unix.ENOENT)
	}
	switch kind := stat.Mode & unix.S_IFMT; {
	case kind != unix.S_IFDIR && prior.unchanged(&stat):
		return prior, nil
	case kind == unix.S_IFSOCK: // It is of no use without its process.
		return nil, nil
	case kind != unix.S_IFDIR && kind != unix.S_IFREG && kind != unix.S_IFLNK, kind == unix.S_IFDIR && at.depth > maxDepth:
		s.omitted.add(at)
		return nil, nil
	}
	return s.update(at, nodeOf(at.name, &stat), stat, prior)
}

// update gives n its content, and returns it, or prior if that will do.
func (s *scanner) update(at place, n *node, stat unix.Stat_t, prior *node) (*node, error) {
	if s.packer == nil && (prior == nil || prior.modified != n.modified) {
		return nil, errChanged
	}
	n.stamp = stampOf(&stat).settledBy(s.now)
	var err error
	switch n.kind() {
	case unix.S_IFDIR:
		err = at.folder.read(at.name, &stat, func(folder descriptor) error { return s.list(&at, folder, n, &stat, prior) })
	case unix.S_IFREG:
		err = s.readOnce(at, n, &stat, prior)
	default:
		n.target, err = at.folder.readlink(at.name)
	}
	switch same := sameEntry(n, prior); {
	case err != nil:
		return nil, err
	case same && n.stamp == prior.stamp && slices.Equal(n.children, prior.children):
		return prior, nil
	case !same && s.packer == nil:
		return nil, errChanged
	}
	return n, nil
}

func (s *scanner) list(at *place, folder descriptor, n *node, stat *unix.Stat_t, prior *node) error {
	if !prior.isFolder() {
		prior = nil
	}
	names, priors, err := s.candidates(folder, stat, prior)
	if err != nil {
		return err
	}
	if s.entries.Add(int64(len(names))) > maxEntries {
		return errTooMany
	}
	n.children = make([]*node, len(names))
	err = s.crew.Each(len(names), func(i int) (err error) {
		n.children[i], err = s.visit(place{folder, names[i], at.depth + 1, at}, priors[i])
		return err
	})
	if err != nil {
		return err
	}
	if n.children = slices.DeleteFunc(n.children, func(c *node) bool { return c == nil }); len(n.children) < len(names) {
		n.stamp = stamp{} // Its children are not all its names.
	}
	if s.entries.Add(weight(n.children)-int64(len(names))) > maxEntries {
		return errTooMany
	}
	if prior != nil && slices.EqualFunc(n.children, prior.children, sameEntry) {
		n.blobs = prior.blobs
		return nil
	}
	return s.storePages(n)
}

// candidates returns a folder's names, and what each was before.
func (s *scanner) candidates(folder descriptor, stat *unix.Stat_t, prior *node) (names []string, priors []*node, err error) {
	if prior.unchanged(stat) {
		names = make([]string, len(prior.children))
		for i, c := range prior.children {
			names[i] = c.name
		}
		return names, prior.children, s.ctx.Err()
	}
	if names, err = folder.names(); err != nil {
		return nil, nil, err
	}
	priors = make([]*node, len(names))
	for i, name := range names {
		priors[i] = prior.child(name)
	}
	return names, priors, s.ctx.Err()
}

func (s *scanner) storePages(folder *node) error {
	if s.packer == nil {
		return errChanged
	}
	pages := paginate(folder.children)
	folder.blobs = make([]blob, len(pages))
	return s.crew.Each(len(pages), func(i int) error {
		data, err := proto.Marshal(encodePage(pages[i]))
		if err != nil {
			return err
		} else if len(data) > maxPageBytes {
			return fmt.Errorf("%w: the files in %.200q are too long to list", ErrTooLarge, folder.name)
		}
		folder.blobs[i], err = s.packer.put(&s.packer.pages, data)
		return err
	})
}

// readOnce reads a file with many names under only one of them.
func (s *scanner) readOnce(at place, n *node, stat *unix.Stat_t, prior *node) error {
	read := func() (*node, error) {
		return n, at.folder.read(at.name, stat, func(file descriptor) error { return s.readFile(file, n, stat.Size, prior) })
	}
	if stat.Nlink > 1 {
		shared, _ := s.linked.LoadOrStore([2]uint64{stat.Dev, stat.Ino}, sync.OnceValues(read))
		read = shared.(func() (*node, error))
	}
	first, err := read()
	if first != n { // The mode that n saw may be the one that the first had while it was read.
		n.mode, n.blobs, n.stamp = first.mode, first.blobs, first.stamp
	}
	return err
}

func (s *scanner) readFile(file descriptor, n *node, size int64, prior *node) (err error) {
	if file.hasWriter() {
		n.stamp = stamp{}
	}
	switch {
	case prior.isFile() && prior.modified == n.modified && prior.size() == size && file.holds(s.ctx, prior.blobs):
		n.blobs = prior.blobs
	case s.packer == nil:
		return cmp.Or(s.ctx.Err(), errChanged)
	default:
		n.blobs, err = s.packer.storeFile(s.ctx, file, size)
	}
	return err
}
