package limits

import (
	"context"
	"slices"
	"time"
)

const (
	// A patrol looks again before the room that is left could be used up at fillRate bytes a second, within these bounds.
	shortestRest, longestRest = 20 * time.Millisecond, 200 * time.Millisecond
	fillRate                  = 4 << 30
	// lingerTime is how often a patrol asks whether any process is left.
	lingerTime = time.Second
)

// A watch enforces some limits. Each has a patrol of its own, since measuring a disk can take long.
type watch interface {
	// look returns how long to wait before the next.
	look(context.Context) time.Duration
}

func restFor(roomBytes int64) time.Duration {
	seconds := min(float64(roomBytes)/fillRate, longestRest.Seconds())
	return max(time.Duration(seconds*float64(time.Second)), shortestRest)
}

// stir has the share watched until its processes are gone. An idle one costs nothing.
func (s *Share) stir() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stirred = time.Now()
	rest := restFor(min(s.limits.MemoryBytes, s.limits.DiskBytes))
	for _, w := range []watch{&s.tasks, &s.disk} {
		if !s.patrolling[w] && s.life.Err() == nil {
			s.patrolling[w] = true
			s.patrols.Go(func() { s.patrol(w, rest) })
		}
	}
}

func (s *Share) patrol(w watch, rest time.Duration) {
	timer := time.NewTimer(rest)
	defer timer.Stop()
	for asked := time.Now(); ; {
		select {
		case <-timer.C:
		case <-s.life.Done():
			return
		}
		idle := false
		if time.Since(asked) >= lingerTime {
			asked, idle = time.Now(), !slices.ContainsFunc(s.members(), Sandbox.Active)
		}
		timer.Reset(w.look(s.life))
		if idle && s.retire(w, asked) {
			return
		}
	}
}

// retire refuses if a command had been admitted, and may not have started, when the sandboxes were found idle.
func (s *Share) retire(w watch, asked time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.patrolling[w] = asked.Sub(s.stirred) < lingerTime
	return !s.patrolling[w]
}
