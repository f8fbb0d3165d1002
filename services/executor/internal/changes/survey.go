package changes

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash"
	"maps"
	pathpkg "path"
	"slices"
	"time"

	"github.com/spindle/spindle/services/executor/internal/changes/gitindex"
)

// A Survey is what a repository's files show without git.
type Survey struct {
	// Root is empty if there is no repository.
	Root string
	// Unusual means that the repository is set up so that only git can tell the rest.
	Unusual bool
	Head    string
	// Remotes has their addresses as they are written, credentials and all.
	Remotes map[string]string
	// Dirty means that `git status` surely lists something. Otherwise it may or may not.
	Dirty bool
	// Fingerprint, if set, stands for all that `git status` goes by.
	Fingerprint string
	// Settled means that no later state can have the same fingerprint.
	Settled bool
}

// Inspect surveys the repository at root, as git would see it with these variables.
func Inspect(ctx context.Context, root string, env []string) Survey {
	r := openRepository(root, "")
	if r == nil {
		return Survey{}
	}
	f := fingerprint{hash: sha256.New(), taken: time.Now().UnixNano(), user: userSettings(env)}
	own, head := f.addRepository(r)
	if own.unusual {
		return Survey{Root: root, Unusual: true}
	}
	survey := Survey{Root: root, Head: head, Remotes: own.remotes}
	if !r.giveWay(ctx) {
		return survey
	}
	f.add(root, statPath(root))
	found, err := scan(ctx, root, nil)
	if err != nil || len(found.repositories) == 0 || found.repositories[0].prefix != "" {
		return survey
	}
	if survey.Dirty = found.plainlyDirty(); !survey.Dirty && f.addListing(found) {
		survey.Fingerprint, survey.Settled = hex.EncodeToString(f.hash.Sum(nil)), !f.fresh
	}
	return survey
}

// giveWay waits before the scan of a large repository, and reports false if ctx ends meanwhile. A survey
// begins just before a turn's first request leaves, and its scan would take every processor from that.
func (r *repository) giveWay(ctx context.Context) bool {
	const largeIndexBytes, headStart = 100 * manyFiles, 20 * time.Millisecond
	if statPath(pathpkg.Join(r.gitDir, "index")).size < largeIndexBytes {
		return true
	}
	select {
	case <-time.After(headStart):
		return true
	case <-ctx.Done():
		return false
	}
}

// plainlyDirty looks for a file that is untracked, is missing, or has another size than in the index.
// Git reports those without reading them, whatever filters or line endings apply.
func (l *listing) plainlyDirty() bool {
	r := l.repositories[0]
	r.load()
	if r.inexact || slices.ContainsFunc(r.tracked, func(e gitindex.Entry) bool { return e.Special }) {
		return false
	}
	present, whole := 0, len(l.repositories) == 1
	for i := range l.entries {
		e := &l.entries[i]
		if whole = whole && e.mode != modeUnreadable; !e.isFile() || l.owners[i] != r {
			continue
		}
		// A size of zero is git's note to itself to read the file.
		if tracked := r.lookup(e.path); tracked == nil || tracked.Size != 0 && tracked.Size != uint32(e.size) {
			return true
		}
		present++
	}
	return whole && present < len(r.tracked)
}

type fingerprint struct {
	hash   hash.Hash
	buffer []byte
	taken  int64
	user   settings
	// fresh means that some stamp may yet hide a write.
	fresh bool
}

func (f *fingerprint) add(text string, s stamp) {
	f.buffer = f.buffer[:0]
	for _, number := range [...]int64{int64(len(text)), int64(s.mode), s.size, int64(s.inode), s.modified, s.changed} {
		f.buffer = binary.LittleEndian.AppendUint64(f.buffer, uint64(number))
	}
	f.buffer = append(f.buffer, text...)
	f.hash.Write(f.buffer)
	f.fresh = f.fresh || !s.settledBy(f.taken)
}

// addRepository comes before the index is read, so that no newer stamp stands for an older state.
func (f *fingerprint) addRepository(r *repository) (own settings, head string) {
	own, head = f.user, r.head()
	own.remotes = maps.Clone(own.remotes)
	own.read(pathpkg.Join(r.commonDir, "config"))
	f.add(own.text, statPath(pathpkg.Join(r.gitDir, "index")))
	f.add(head, statPath(pathpkg.Join(r.commonDir, "info", "attributes")))
	return own, head
}

// addListing reports false if the listing does not show all that git would look at. Folders count,
// so that a file which came and went while git ran cannot lend its answer to the tree without it.
func (f *fingerprint) addListing(l *listing) bool {
	for _, nested := range l.repositories[1:] {
		if own, _ := f.addRepository(nested); own.unusual || l.repositories[0].lookup(nested.prefix) != nil {
			return false
		}
	}
	for _, folder := range l.folders {
		f.add("", folder)
	}
	for i := range l.entries {
		f.add(l.entries[i].path, l.entries[i].stamp)
	}
	return true
}
