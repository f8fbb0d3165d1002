package changes

import (
	"time"
)

// A Watch tells, without reading them, whether some files and folders may have changed.
type Watch struct {
	began   int64
	watched []watched
	// fresh means that one of them could change and keep its stamp.
	fresh bool
}

type watched struct {
	path  string
	stamp stamp
}

// NewWatch returns a watch on nothing yet.
func NewWatch() *Watch { return &Watch{began: time.Now().UnixNano()} }

// Add watches what a path leads to, or its absence. It comes before the path is read.
func (w *Watch) Add(path string) {
	now := statPath(path)
	w.watched, w.fresh = append(w.watched, watched{path, now}), w.fresh || !now.settledBy(w.began)
}

// Unchanged reports whether all is certainly as it was when it was added.
func (w *Watch) Unchanged() bool {
	if w.fresh {
		return false
	}
	for _, was := range w.watched {
		if statPath(was.path) != was.stamp {
			return false
		}
	}
	return true
}
