package thread

import (
	"math/rand/v2"
	"slices"

	"github.com/spindle/spindle/services/executor/internal/process"
)

const (
	// MaxSessions bounds the commands of one thread that have outlived their calls.
	MaxSessions = 64
	// sparedSessions are the most recently used, which are never evicted.
	sparedSessions = 8

	firstSessionID, lastSessionID = 1000, 99999
)

// A session is a command that outlived its call, until its exit has been reported.
type session struct {
	id      int32
	process *process.Process
	box     *box
	// turn is the last that waited on it.
	turn string
}

// sessions are in order of use, the stalest first.
type sessions []*session

// add returns the new session's id, and the session that had to make room, if any.
func (s *sessions) add(p *process.Process, b *box, turn string) (id int32, evicted *session) {
	if len(*s) >= MaxSessions {
		candidates := (*s)[:len(*s)-sparedSessions]
		stalestExited := slices.IndexFunc(candidates, func(old *session) bool { return old.process.Exited() })
		evicted = candidates[max(stalestExited, 0)]
	}
	for id == 0 || s.index(id) >= 0 {
		id = firstSessionID + rand.Int32N(lastSessionID-firstSessionID+1) //nolint:gosec // An id is no secret.
	}
	s.remove(evicted)
	*s = append(*s, &session{id, p, b, turn})
	return id, evicted
}

func (s sessions) index(id int32) int {
	return slices.IndexFunc(s, func(other *session) bool { return other.id == id })
}

// use returns a session, or nil, and makes it the most recent.
func (s *sessions) use(id int32, turn string) *session {
	i := s.index(id)
	if i < 0 {
		return nil
	}
	found := (*s)[i]
	found.turn = turn
	*s = append(slices.Delete(*s, i, i+1), found)
	return found
}

func (s *sessions) remove(gone *session) {
	*s = slices.DeleteFunc(*s, func(other *session) bool { return other == gone })
}
