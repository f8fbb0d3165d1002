package session

import (
	"container/list"
	"sync"
)

// maxResting is how many threads with no turn a node keeps loaded. Any other costs only its rows, and a load at its next turn.
const maxResting = 1000

// resting has the sessions that have no turn, the one that has rested longest first. Its zero value is empty.
type resting struct {
	mu       sync.Mutex
	sessions list.List
}

// note says whether a session rests. Only that session's goroutine may call it.
func (r *resting) note(s *session, rests bool) {
	if rests == (s.restingPlace != nil) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !rests {
		r.sessions.Remove(s.restingPlace)
		s.restingPlace = nil
		return
	}
	if s.restingPlace = r.sessions.PushBack(s); r.sessions.Len() > maxResting {
		select {
		case r.sessions.Remove(r.sessions.Front()).(*session).crowdedOut <- struct{}{}:
		default:
		}
	}
}
