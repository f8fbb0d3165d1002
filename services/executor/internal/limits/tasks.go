package limits

import (
	"context"
	"sync"
	"time"

	"github.com/spindle/spindle/services/executor/internal/cgroup"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

const (
	// Routine censuses, which are slow with many processes, rest for censusRest times their duration, up to longestCensusRest.
	censusRest, longestCensusRest = 10, time.Second
	// releaseTime is how long an ended command's memory may take to be free.
	releaseTime = time.Second
)

// A taskWatch enforces the limits on memory and processes.
type taskWatch struct {
	share *Share

	mu sync.Mutex
	// kills and refusals are the kernel's counters, as far as they have been acted on.
	kills, refusals int64
	// freeing is when a command was last ended for its memory.
	freeing time.Time
	// nextCensus is when a patrol next counts what the kernel does not.
	nextCensus time.Time
}

func (w *taskWatch) look(context.Context) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	roomBytes, _ := w.check(time.Now().After(w.nextCensus))
	return restFor(roomBytes + headroomBytes/2)
}

// enforce looks at once, and reports whether it ended a command.
func (w *taskWatch) enforce() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, ended := w.check(true)
	return ended
}

// check needs mu. It takes a census if the kernel reports trouble or, with count, cannot be relied on to.
func (w *taskWatch) check(count bool) (roomBytes int64, ended bool) {
	s, limits := w.share, w.share.Limits()
	if advanced(&w.kills, s.Group.Kills()) {
		s.record(breach{resource: Memory})
	}
	held, refused := s.Group.HeldBytes(), advanced(&w.refusals, s.Group.Refusals())
	countsMemory, countsTasks := s.Group.Has(cgroup.Memory), s.Group.Has(cgroup.Pids) && !s.governor.Nested
	if held <= limits.MemoryBytes && !refused && (!count || countsMemory && countsTasks) {
		return limits.MemoryBytes - held, false
	}
	var query wire.CensusQuery
	if !countsMemory {
		query.ApportionAbove = limits.MemoryBytes / int64(max(len(s.members()), 1))
	}
	began := time.Now()
	found := s.census(query)
	w.nextCensus = time.Now().Add(min(censusRest*time.Since(began), longestCensusRest))
	if countsMemory {
		held = min(held, s.Group.HeldBytes()) - found.initBytes // The command that had it may have ended meanwhile.
	} else {
		held, _, _ = found.weigh(func(c command) int64 { return c.PrivateBytes })
	}
	ended = held > limits.MemoryBytes && w.freeMemory(found)
	return limits.MemoryBytes - held, w.freeTasks(found, limits.Processes, refused) || ended
}

func advanced(seen *int64, now int64) bool {
	before := *seen
	*seen = max(before, now)
	return now > before
}

func (w *taskWatch) freeMemory(found census) bool {
	_, heaviest, exists := found.weigh(func(c command) int64 { return c.ResidentBytes })
	// Memory can outlast its processes for a moment. Only a command that is too large by itself need not wait for that.
	if !exists || time.Since(w.freeing) < releaseTime && heaviest.PrivateBytes <= w.share.Limits().MemoryBytes {
		return false
	}
	w.share.punish(Memory, heaviest)
	w.freeing = time.Now()
	return true
}

// freeTasks spares all if the command that was refused a process has given up its own since.
func (w *taskWatch) freeTasks(found census, limit int64, refused bool) bool {
	total, heaviest, _ := found.weigh(func(c command) int64 { return c.Tasks })
	if total <= limit && (!refused || total < limit*3/4) {
		if refused {
			w.share.record(breach{resource: Processes})
		}
		return false
	}
	w.share.punish(Processes, heaviest)
	advanced(&w.refusals, w.share.Group.Refusals())
	return true
}
