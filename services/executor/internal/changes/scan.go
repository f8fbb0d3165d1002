package changes

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/changes/gitignore"
	"github.com/spindle/spindle/services/executor/internal/fanout"
)

// A listing is what a scan found.
type listing struct {
	// entries are sorted by path, and have only paths and stamps.
	entries []entry
	// owners has the repository of each entry, or nil.
	owners []*repository
	// idBytes is the length of object names in the repository at the root.
	idBytes int
	// repositories has the one at the root first, if there is one.
	repositories []*repository
	// folders has the stamps of those that were entered, less the root.
	folders []stamp
}

// A scanner lists several folders at once.
type scanner struct {
	root string
	// known, if set, has files that count even if they are ignored by now.
	known *baseline
	crew  fanout.Crew
	files atomic.Int64
	// borrowed says that the scan has borrowed processors, and called up its crew.
	borrowed atomic.Bool
}

// A folder is what a scan found in one.
type folder struct {
	children []child
	// owner is the repository that its files belong to, or nil.
	owner *repository
}

// A scope is what holds for the names in one folder.
type scope struct {
	prefix     string
	repository *repository
	rules      *gitignore.Rules
	// ignored says that the folder is entered only for the sake of its tracked files.
	ignored bool
}

// A child's path ends in a slash if it is a folder, so that children sort as all that is in them does.
type child struct {
	path string
	stamp
	// inner is set for a folder that was entered.
	inner *folder
}

// scan lists the files under root. It enters nested repositories as it does other folders, and follows no link.
func scan(ctx context.Context, root string, known *baseline) (*listing, error) {
	s := &scanner{root: root, known: known, crew: fanout.NewReserve(2 * (scanProcessors() - 1))}
	fd, err := open(unix.AT_FDCWD, root, unix.O_DIRECTORY)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", root, err)
	}
	top, err := s.walk(ctx, fd, scope{})
	if s.borrowed.Load() {
		returnProcessors()
	}
	if err != nil {
		return nil, err
	}
	l := &listing{idBytes: shortID, entries: make([]entry, 0, s.files.Load()), owners: make([]*repository, 0, s.files.Load())}
	if top.owner != nil {
		l.idBytes = top.owner.idBytes
	}
	l.add(top, nil)
	return l, nil
}

func (l *listing) add(f *folder, outer *repository) {
	if f.owner != outer {
		l.repositories = append(l.repositories, f.owner)
	}
	for i := range f.children {
		if c := &f.children[i]; c.inner != nil {
			l.folders = append(l.folders, c.stamp)
			l.add(c.inner, f.owner)
		} else if c.path != "" {
			l.entries, l.owners = append(l.entries, entry{path: c.path, stamp: c.stamp}), append(l.owners, f.owner)
		}
	}
}

// walk lists an open folder, and closes it.
func (s *scanner) walk(ctx context.Context, fd int, in scope) (*folder, error) {
	defer unix.Close(fd)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	runtime.Gosched() // The init has one processor, and a command may be waiting to start.
	names, err := readNames(fd)
	if err != nil && in.prefix == "" {
		return nil, fmt.Errorf("list %s: %w", s.root, err)
	} else if err != nil {
		return &folder{[]child{{path: in.prefix, stamp: stamp{mode: modeUnreadable}}}, in.repository}, s.count(1)
	}
	if len(names) > manyFiles {
		s.borrow()
	}
	in = s.enter(in, names)
	f := &folder{s.children(fd, in.prefix, names), in.repository}
	var descents []descent
	hint := 0
	for i := range f.children {
		c := &f.children[i]
		if wanted, ignored := s.classify(c, in, in.repository.lookupFrom(c.path, &hint) != nil); wanted {
			descents = append(descents, descent{c, scope{c.path, in.repository, in.rules, ignored}})
		}
	}
	if err := s.count(len(f.children) - len(descents)); err != nil {
		return nil, err
	}
	return f, s.crew.Each(len(descents), func(i int) error { return s.descend(ctx, fd, len(in.prefix), descents[i]) })
}

// A descent is a folder that is to be entered.
type descent struct {
	*child
	scope
}

// classify marks a child that is ignored or out of reach, and says whether it is a folder to enter.
func (s *scanner) classify(c *child, in scope, tracked bool) (wanted, ignored bool) {
	path, isDir := strings.CutSuffix(c.path, "/")
	if tracked && !isDir { // Most files are, and matching the rules costs far more.
		return false, false
	}
	ignored = in.ignored || in.rules.Ignores(path, isDir)
	switch {
	case ignored && !tracked && (s.known == nil || !s.known.hasFile(c.path)):
		c.stamp = stamp{mode: modeIgnored}
	case isDir && len(c.path) >= unix.PathMax:
		c.stamp = stamp{mode: modeUnreadable}
	default:
		return isDir, ignored
	}
	return false, ignored
}

// descend takes away the path of a folder that has gone.
func (s *scanner) descend(ctx context.Context, fd, nameStart int, d descent) error {
	inner, err := open(fd, d.path[nameStart:len(d.path)-1], unix.O_DIRECTORY|unix.O_NOFOLLOW)
	switch {
	case errors.Is(err, unix.ENOENT):
		d.path = ""
		return nil
	case err != nil:
		d.stamp = stamp{mode: modeUnreadable, changed: d.changed}
		return s.count(1)
	}
	d.inner, err = s.walk(ctx, inner, d.scope)
	return err
}

func (s *scanner) count(files int) error {
	total := s.files.Add(int64(files))
	if total > maxFiles {
		return fmt.Errorf("it has more than %d files; name the generated ones in .gitignore", maxFiles)
	} else if total > manyFiles {
		s.borrow()
	}
	return nil
}

func (s *scanner) borrow() {
	if s.borrowed.CompareAndSwap(false, true) {
		borrowProcessors()
		s.crew.CallUp()
	}
}

// enter takes in a folder's own repository and ignore file.
func (s *scanner) enter(in scope, names []string) scope {
	if slices.Contains(names, ".git") {
		if r := openRepository(s.root, in.prefix); r != nil {
			in.repository, in.rules = r, r.excludes()
		}
	}
	if !in.ignored && slices.Contains(names, ".gitignore") {
		file, _, _ := readFile(s.root+"/"+in.prefix+".gitignore", unix.O_NOFOLLOW, maxSettingsBytes)
		in.rules = in.rules.With(in.prefix, file)
	}
	return in
}
