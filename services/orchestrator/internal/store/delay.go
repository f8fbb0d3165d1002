package store

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

const (
	// delayWindow is long enough to hold several commits of a busy node, and short enough for load to follow it.
	delayWindow = 100 * time.Millisecond
	// A delay counts once it has stood for so many windows. One slow flush, or one burst, is no overload.
	standingWindows = 5
	// For waryTime after that, one slow window is enough. Otherwise each lull would let in a flood.
	waryTime = 10 * time.Second
	// The quickest commit of the last one or two baselineWindows is what one takes with nothing in its way.
	baselineWindow = 5 * time.Minute
	// usualCommits is how many of those a commit may take with no overload, since it waits for the group before its own.
	usualCommits = 3
)

// A delayGauge tells how much longer commits have lately taken than they need to. Its zero value has seen none.
type delayGauge struct {
	mu    sync.Mutex
	began time.Time
	sum   time.Duration
	count int
	// means are those of the last whole windows, the newest first.
	means [standingWindows]time.Duration
	// stood is the longest time that commits have lately kept taking, and stoodAt is when.
	stood   time.Duration
	stoodAt time.Time

	baselineBegan         time.Time
	least, leastOfEarlier time.Duration
}

func (g *delayGauge) noteSince(began time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.turn()
	took := now.Sub(began)
	g.sum += took
	g.count++
	if now.Sub(g.baselineBegan) > baselineWindow {
		g.baselineBegan, g.leastOfEarlier, g.least = now, cmp.Or(g.least, took), took
	}
	g.least = min(g.least, took)
}

func (g *delayGauge) read() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.turn()
	return max(0, min(g.stood, slices.Max(g.means[:]))-usualCommits*min(g.least, g.leastOfEarlier))
}

// turn begins a new window if it is time. One in which nothing ended goes on, and after a second of that all is forgotten.
func (g *delayGauge) turn() (now time.Time) {
	now = time.Now()
	switch age := now.Sub(g.began); {
	case age > 10*delayWindow:
		clear(g.means[:])
		g.began, g.sum, g.count = now, 0, 0
	case age > delayWindow && g.count > 0:
		copy(g.means[1:], g.means[:])
		g.means[0], g.began, g.sum, g.count = g.sum/time.Duration(g.count), now, 0, 0
		if standing := slices.Min(g.means[:]); standing >= g.stood || now.Sub(g.stoodAt) > waryTime {
			g.stood, g.stoodAt = standing, now
		}
	}
	return now
}

// CommitDelay is how long commits have lately stood in line: for this node's cores, for a committer, and within Postgres.
// A Postgres that is merely far away has none.
func (s *Store) CommitDelay() time.Duration { return s.delay.read() }
