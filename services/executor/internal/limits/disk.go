package limits

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spindle/spindle/services/executor/internal/footprint"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

const (
	// slackBytes is what a command may write unblamed, and what a full share may still grow by.
	slackBytes = 1 << 20
	// A share that is at work is measured every routineTime, or routineRest times what that takes if that is longer.
	routineTime, routineRest = 5 * time.Second, 50

	// The records in a Claim's Dir. Only their presence and their times count.
	fullName, firstUseName = "disk-full", "first-use"
)

// A diskWatch enforces the limit on disk space, on any file system and with no privilege.
//
// Measuring takes a walk over all files. But they cannot have grown by more than their file system has,
// which one system call tells, so a walk is due only once that could have used up the room that was left.
type diskWatch struct {
	share *Share
	full  atomic.Bool

	// measuring is held for a walk and what follows from it. It comes before mu.
	measuring sync.Mutex
	// floor is the least that a full share has been found to use.
	floor int64
	// written is what each command had written at the last walk.
	written map[commandKey]int64

	mu    sync.Mutex
	roots []watchedRoot
	// used is what the last walk found, and growth what the file systems have grown by since it began.
	used, growth int64
	// rested is when the next walk may begin, and routine when it must: others' deletions can hide growth.
	rested, routine time.Time
}

type watchedRoot struct {
	footprint.Root
	taken int64
}

type commandKey struct {
	box Sandbox
	id  uint64
}

func (w *diskWatch) open(s *Share) {
	_, err := os.Lstat(filepath.Join(s.dir, fullName))
	w.share, w.floor, w.routine = s, footprint.Unknown, time.Now().Add(lingerTime)
	w.full.Store(err == nil)
}

// firstUse returns the time, by the file systems' clock, at which it was first called for a folder.
func firstUse(dir string) (time.Time, error) {
	path := filepath.Join(dir, firstUseName)
	if err := os.Symlink(".", path); err != nil && !errors.Is(err, fs.ErrExist) {
		return time.Now(), nil // On a full disk, commands must still run.
	}
	info, err := os.Lstat(path)
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}

// include adds roots, of which none is counted twice.
func (w *diskWatch) include(roots []footprint.Root) {
	w.mu.Lock()
	defer w.mu.Unlock()
	covers := func(outer, inner string) bool { return strings.HasPrefix(inner+"/", outer+"/") }
	for _, root := range roots {
		if !slices.ContainsFunc(w.roots, func(known watchedRoot) bool { return covers(known.Path, root.Path) }) {
			w.roots = slices.DeleteFunc(w.roots, func(known watchedRoot) bool { return covers(root.Path, known.Path) })
			w.roots = append(w.roots, watchedRoot{root, footprint.Taken(root.Path)})
		}
	}
}

// room returns the least that can be left. It needs mu.
func (w *diskWatch) room() int64 {
	var most int64
	for i := range w.roots {
		root := &w.roots[i]
		taken := footprint.Taken(root.Path)
		most, root.taken = max(most, taken-root.taken), taken
	}
	w.growth += most
	if w.full.Load() {
		return slackBytes - w.growth
	}
	return w.share.Limits().DiskBytes - w.used - w.growth
}

func (w *diskWatch) look(ctx context.Context) time.Duration {
	w.mu.Lock()
	room, now := w.room(), time.Now()
	due := room < 0 && now.After(w.rested) || now.After(w.routine)
	w.mu.Unlock()
	if due {
		w.enforce(ctx)
	}
	return restFor(room)
}

// settle reports whether the share is full, once a command has had its turn.
func (w *diskWatch) settle(ctx context.Context) bool {
	w.mu.Lock()
	room := w.room()
	w.mu.Unlock()
	if room < 0 || w.full.Load() {
		w.enforce(ctx)
	}
	return w.full.Load()
}

// stillFull costs nothing unless the share was full.
func (w *diskWatch) stillFull(ctx context.Context) bool {
	if w.full.Load() {
		w.enforce(ctx)
	}
	return w.full.Load()
}

// enforce ends the command that has filled the share. If it goes on growing after that, all are ended.
func (w *diskWatch) enforce(ctx context.Context) {
	w.measuring.Lock()
	defer w.measuring.Unlock()
	used, outrun, found := w.measure(ctx)
	culprits := w.blame(found)
	if ctx.Err() != nil {
		return
	}
	wasFull := w.setFull(used > w.share.Limits().DiskBytes)
	switch {
	case !w.full.Load():
		w.floor = footprint.Unknown
		return
	case outrun, wasFull && used > w.floor+slackBytes:
		culprits = found.commands
	case wasFull && used < footprint.Unknown:
		w.floor = min(w.floor, used)
		return
	}
	for _, culprit := range culprits {
		w.share.punish(Disk, culprit)
	}
	if w.floor = used; len(culprits) > 0 || outrun {
		w.floor, _, _ = w.measure(ctx)
		w.setFull(ctx.Err() != nil || w.floor > w.share.Limits().DiskBytes) // Their unlinked files are gone.
	}
}

func (w *diskWatch) measure(ctx context.Context) (used int64, outrun bool, found census) {
	w.mu.Lock()
	w.room()
	var roots []footprint.Root
	for _, root := range w.roots {
		roots = append(roots, root.Root)
	}
	before, began := w.growth, time.Now()
	w.mu.Unlock()

	used, outrun = footprint.Of(ctx, roots, w.share.Limits().DiskBytes)
	found = w.share.census(wire.CensusQuery{Files: true})
	used += found.unlinkedBytes

	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	cost := now.Sub(began)
	w.used, w.growth = used, w.growth-before
	w.rested, w.routine = now.Add(cost), now.Add(max(routineTime, routineRest*cost))
	return used, outrun, found
}

// blame returns the command that has written most since it was last called, unless that is little.
func (w *diskWatch) blame(found census) []command {
	before := w.written
	w.written = map[commandKey]int64{}
	for _, c := range found.commands {
		w.written[commandKey{c.box, c.Command}] = c.WrittenBytes
	}
	lately := func(c command) int64 { return c.WrittenBytes - before[commandKey{c.box, c.Command}] }
	if _, heaviest, exists := found.weigh(lately); exists && lately(heaviest) >= slackBytes {
		return []command{heaviest}
	}
	return nil
}

// setFull also tells the share's next sandboxes, if the disk lets it. Otherwise they soon find out.
func (w *diskWatch) setFull(full bool) (was bool) {
	switch path := filepath.Join(w.share.dir, fullName); {
	case w.full.Swap(full) == full:
		return full
	case full:
		_ = os.Symlink(".", path)
	default:
		_ = os.Remove(path)
	}
	return !full
}
