package changes

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/changes/gitignore"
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

type scanner struct {
	listing
	root string
	// known, if set, has files that count even if they are ignored by now.
	known  *baseline
	buffer []byte
}

// A scope is what holds for the names in one folder.
type scope struct {
	prefix     string
	repository *repository
	rules      *gitignore.Rules
	// ignored says that the folder is entered only for the sake of its tracked files.
	ignored bool
}

// A child's name ends in a slash if it is a folder, so that children sort as their paths do.
type child struct {
	name string
	stamp
}

// scan lists the files under root, of which about expected are foreseen.
// It enters nested repositories as it does other folders, and follows no link.
func scan(ctx context.Context, root string, known *baseline, expected int) (*listing, error) {
	s := &scanner{root: root, known: known, buffer: make([]byte, 16<<10)}
	s.idBytes = shortID
	s.entries, s.owners = make([]entry, 0, expected+16), make([]*repository, 0, expected+16)
	fd, err := open(unix.AT_FDCWD, root, unix.O_DIRECTORY)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", root, err)
	}
	return &s.listing, s.walk(ctx, fd, scope{})
}

// walk lists an open folder, and closes it.
func (s *scanner) walk(ctx context.Context, fd int, in scope) error {
	defer unix.Close(fd)
	if err := ctx.Err(); err != nil {
		return err
	}
	runtime.Gosched() // The init has one processor, and a command may be waiting to start.
	names, err := s.names(fd)
	if err != nil {
		if in.prefix == "" {
			return fmt.Errorf("list %s: %w", s.root, err)
		}
		return s.add(in.prefix, stamp{mode: modeUnreadable}, in)
	}
	in = s.enter(in, names)
	for _, c := range children(fd, names) {
		if err := s.visit(ctx, fd, c, in); err != nil {
			return err
		}
	}
	return nil
}

func (s *scanner) visit(ctx context.Context, fd int, c child, in scope) error {
	path := in.prefix + c.name
	name, isDir := strings.CutSuffix(c.name, "/")
	tracked := in.repository.lookup(path) != nil
	if tracked && !isDir { // Most files are, and matching the rules costs far more.
		return s.add(path, c.stamp, in)
	}
	ignored := in.ignored || in.rules.Ignores(path[:len(in.prefix)+len(name)], isDir)
	switch {
	case ignored && !tracked && (s.known == nil || !s.known.hasFile(path)):
		return s.add(path, stamp{mode: modeIgnored}, in)
	case !isDir:
		return s.add(path, c.stamp, in)
	case len(path) >= unix.PathMax:
		return s.add(path, stamp{mode: modeUnreadable}, in)
	}
	inner, err := open(fd, name, unix.O_DIRECTORY|unix.O_NOFOLLOW)
	if errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return s.add(path, stamp{mode: modeUnreadable, changed: c.changed}, in)
	}
	in.prefix, in.ignored = path, ignored
	s.folders = append(s.folders, c.stamp)
	return s.walk(ctx, inner, in)
}

func (s *scanner) add(path string, st stamp, in scope) error {
	if len(s.entries) == maxFiles {
		return fmt.Errorf("it has more than %d files; name the generated ones in .gitignore", maxFiles)
	}
	if len(s.entries) == cap(s.entries) { // Append alone would copy a long list many times.
		s.entries = slices.Grow(s.entries, len(s.entries))
	}
	s.entries = append(s.entries, entry{path: path, stamp: st})
	s.owners = append(s.owners, in.repository)
	return nil
}

// enter takes in a folder's own repository and ignore file.
func (s *scanner) enter(in scope, names []string) scope {
	if slices.Contains(names, ".git") {
		if r := openRepository(s.root, in.prefix); r != nil {
			in.repository, in.rules = r, r.excludes()
			s.repositories = append(s.repositories, r)
			if in.prefix == "" {
				s.idBytes = r.idBytes
			}
		}
	}
	if !in.ignored && slices.Contains(names, ".gitignore") {
		file, _, _ := readFile(s.root+"/"+in.prefix+".gitignore", unix.O_NOFOLLOW, maxSettingsBytes)
		in.rules = in.rules.With(in.prefix, file)
	}
	return in
}

func (s *scanner) names(fd int) ([]string, error) {
	var names []string
	for {
		n, err := retry(func() (int, error) { return unix.ReadDirent(fd, s.buffer) })
		if err != nil || n == 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(s.buffer[:n], -1, names)
	}
}

// children returns the names that git could hold: files, links and folders, less ".git".
func children(fd int, names []string) []child {
	found := make([]child, 0, len(names))
	var stat unix.Stat_t
	for _, name := range names {
		if strings.EqualFold(name, ".git") {
			continue
		}
		_, err := retry(func() (int, error) { return 0, unix.Fstatat(fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW) })
		c := child{name, stampOf(&stat)}
		switch kind := stat.Mode & unix.S_IFMT; {
		case errors.Is(err, unix.ENOENT):
			continue
		case err != nil: // It may be a file or a folder.
			found = append(found, child{name, stamp{mode: modeUnreadable}})
			c = child{name + "/", stamp{mode: modeUnreadable}}
		case kind == unix.S_IFDIR:
			c.name += "/"
		case kind == unix.S_IFLNK:
			c.mode = modeLink
		case kind != unix.S_IFREG:
			continue
		case stat.Mode&unix.S_IXUSR != 0:
			c.mode = modeExecutable
		default:
			c.mode = modeFile
		}
		found = append(found, c)
	}
	slices.SortFunc(found, func(a, b child) int { return strings.Compare(a.name, b.name) })
	return found
}
