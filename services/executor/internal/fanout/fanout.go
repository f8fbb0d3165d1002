// Package fanout spreads the walk of a tree over a bounded number of goroutines.
package fanout

import (
	"sync"
	"sync/atomic"
)

// A Crew lends helpers to loops, which may be nested.
type Crew struct{ free chan struct{} }

// NewCrew returns a crew with this many helpers.
func NewCrew(helpers int) Crew {
	c := NewReserve(helpers)
	c.CallUp()
	return c
}

// NewReserve returns a crew whose helpers stay away until CallUp, for work that may prove too small for them.
func NewReserve(helpers int) Crew { return Crew{make(chan struct{}, helpers)} }

// CallUp lets a reserve's helpers join its loops, those under way included. Call it at most once.
func (c Crew) CallUp() {
	for range cap(c.free) {
		c.free <- struct{}{}
	}
}

// Each calls do for each number below count, and returns the first error, after which it starts no more.
// The caller works too, and takes on helpers as they come free, so a nested loop never waits for one.
func (c Crew) Each(count int, do func(int) error) error {
	l := &loop{crew: c, count: int64(count), do: do}
	l.work()
	l.helpers.Wait()
	if failure := l.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

type loop struct {
	crew    Crew
	count   int64
	do      func(int) error
	taken   atomic.Int64
	failure atomic.Pointer[error]
	helpers sync.WaitGroup
}

func (l *loop) work() {
	for l.failure.Load() == nil {
		taken := l.taken.Add(1)
		if taken > l.count {
			return
		}
		if taken < l.count {
			l.recruit()
		}
		if err := l.do(int(taken - 1)); err != nil {
			l.failure.CompareAndSwap(nil, new(err))
		}
	}
}

func (l *loop) recruit() {
	select {
	case <-l.crew.free:
		l.helpers.Go(func() {
			l.work()
			l.crew.free <- struct{}{}
		})
	default:
	}
}
