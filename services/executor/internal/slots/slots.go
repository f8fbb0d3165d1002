// Package slots says whether an executor has room for another turn.
package slots

import "sync"

// Slots counts the threads that are at work, against the executor's capacity.
type Slots struct {
	capacity int
	changed  chan struct{}

	mu   sync.Mutex
	load int
	// cordoned is a drain that an operator has asked for, and can take back. short means short of disk.
	draining, cordoned, short bool
	// knownFull means that an orchestrator may be waiting to hear of a free slot.
	knownFull bool
}

// New returns slots that are all free.
func New(capacity int) *Slots {
	return &Slots{capacity: capacity, changed: make(chan struct{}, 1)}
}

// Changed signals what orchestrators should learn at once.
func (s *Slots) Changed() <-chan struct{} { return s.changed }

// Report is for an announcement.
func (s *Slots) Report() (capacity, load int, draining bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.knownFull = s.knownFull || s.load >= s.capacity
	if !s.short {
		capacity = s.capacity
	}
	return capacity, s.load, s.draining || s.cordoned
}

// Open reports whether a slot that is free would be given.
func (s *Slots) Open() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open()
}

func (s *Slots) open() bool { return !s.draining && !s.cordoned && !s.short }

// Drain refuses new slots from now on.
func (s *Slots) Drain() { s.set(&s.draining, true) }

// Cordon says whether to refuse new slots, though the executor is not stopping.
func (s *Slots) Cordon(cordoned bool) { s.set(&s.cordoned, cordoned) }

// SetShort says whether the disk is nearly full, and reports whether that is news.
func (s *Slots) SetShort(short bool) bool { return s.set(&s.short, short) }

func (s *Slots) set(flag *bool, value bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	news := *flag != value
	if *flag = value; news {
		s.signal()
	}
	return news
}

func (s *Slots) signal() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// Occupy counts work that is no thread's, and that does not wait for a slot.
func (s *Slots) Occupy() (release func()) {
	s.Take(true)
	return s.Free
}

// Take reports whether it has given a slot, which with force it always does.
func (s *Slots) Take(force bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !force && (s.load >= s.capacity || !s.open()) {
		s.knownFull = true
		return false
	}
	s.load++
	return true
}

// Free gives one back.
func (s *Slots) Free() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.load--; s.knownFull && s.load < s.capacity {
		s.knownFull = false
		s.signal()
	}
}
