package changes

import (
	"errors"
	"io/fs"
	pathpkg "path"
	"slices"
	"strings"
	"sync"

	"github.com/spindle/spindle/services/executor/internal/changes/gitignore"
	"github.com/spindle/spindle/services/executor/internal/changes/gitindex"
)

// maxSettingsBytes bounds an ignore file, and the small files of a git folder.
const maxSettingsBytes = 4 << 20

// A repository is the git repository at the workspace's root, or one nested in it.
// What cannot be read of it counts as empty.
type repository struct {
	// prefix is its place in the workspace: empty, or ending in a slash.
	prefix string
	// A linked worktree has its own gitDir, and shares commonDir.
	gitDir, commonDir, objects string
	idBytes                    int

	loaded sync.Once
	// inexact means that tracked may not be what the index holds.
	inexact bool
	// tracked is sorted by path.
	tracked []gitindex.Entry
	// indexed is when the index was written.
	indexed int64
	// next is where lookup expects the next path to be.
	next int
}

// openRepository returns the repository whose .git is in the folder at prefix, or nil.
func openRepository(root, prefix string) *repository {
	dir := pathpkg.Join(root, prefix)
	r := &repository{prefix: prefix, gitDir: pathpkg.Join(dir, ".git"), idBytes: shortID}
	if link, ok := strings.CutPrefix(readSetting(r.gitDir), "gitdir: "); ok {
		r.gitDir = from(dir, link)
	}
	if readSetting(pathpkg.Join(r.gitDir, "HEAD")) == "" {
		return nil
	}
	r.commonDir = from(r.gitDir, readSetting(pathpkg.Join(r.gitDir, "commondir")))
	r.objects = pathpkg.Join(r.commonDir, "objects")
	for line := range strings.Lines(readSetting(pathpkg.Join(r.commonDir, "config"))) {
		if strings.EqualFold(strings.Join(strings.Fields(line), ""), "objectformat=sha256") {
			r.idBytes = longID
		}
	}
	return r
}

func readSetting(path string) string {
	content, _, _ := readFile(path, 0, maxSettingsBytes)
	return strings.TrimRight(string(content), "\r\n")
}

func from(dir, path string) string {
	if pathpkg.IsAbs(path) {
		return path
	}
	return pathpkg.Join(dir, path)
}

// excludes returns the rules that hold at the repository's top, whatever lies around it.
func (r *repository) excludes() *gitignore.Rules {
	var none *gitignore.Rules
	return none.With(r.prefix, []byte(readSetting(pathpkg.Join(r.commonDir, "info", "exclude"))))
}

// load reads the index on first use.
func (r *repository) load() { r.loaded.Do(r.readTracked) }

// readTracked takes both halves of a split index, and so may also find files that were tracked until lately.
func (r *repository) readTracked() {
	index, written := r.readIndex("index")
	r.tracked, r.indexed = index.Entries, written
	if index.Shared != "" {
		r.inexact = true
		shared, _ := r.readIndex(index.Shared)
		for i := range shared.Entries {
			shared.Entries[i].Changed = 0 // The other half may know better.
		}
		r.tracked = append(r.tracked, shared.Entries...)
		slices.SortStableFunc(r.tracked, func(a, b gitindex.Entry) int { return strings.Compare(a.Path, b.Path) })
	}
}

func (r *repository) readIndex(name string) (gitindex.Index, int64) {
	data, written, unread := readText(pathpkg.Join(r.gitDir, name))
	index, err := gitindex.Parse(data, r.idBytes)
	r.inexact = r.inexact || err != nil && !errors.Is(unread, fs.ErrNotExist)
	return index, written
}

// lookup returns the first tracked file at a path of the workspace, or below it if it ends
// in a slash. It is quickest when paths come in order. A nil repository tracks nothing.
func (r *repository) lookup(path string) *gitindex.Entry {
	if r == nil {
		return nil
	}
	return r.lookupFrom(path, &r.next)
}

// lookupFrom is lookup for goroutines that each keep their own place in the index.
func (r *repository) lookupFrom(path string, next *int) *gitindex.Entry {
	if r == nil {
		return nil
	}
	r.load()
	path = path[len(r.prefix):]
	at := *next
	if at == len(r.tracked) || r.tracked[at].Path < path || at > 0 && r.tracked[at-1].Path >= path {
		at, _ = slices.BinarySearchFunc(r.tracked, path, func(e gitindex.Entry, path string) int { return strings.Compare(e.Path, path) })
	}
	if *next = at; at == len(r.tracked) || !covers(path, r.tracked[at].Path) {
		return nil
	}
	if r.tracked[at].Path == path {
		*next++
	}
	return &r.tracked[at]
}

// vouchesFor reports whether a file is as it was when git made the tracked blob from it.
func (r *repository) vouchesFor(tracked *gitindex.Entry, now stamp) bool {
	return tracked.Changed == now.changed && tracked.Modified == now.modified &&
		tracked.Inode == uint32(now.inode) && int64(tracked.Size) == now.size && now.changed < r.indexed
}
