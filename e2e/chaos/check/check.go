// Package check finds the broken promises in the record of a chaos run. It does no I/O.
package check

import (
	"fmt"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A History is all that clients and the witness saw. The logs must be read after all the rest.
type History struct {
	Threads []Thread
	// Starts counts, by label, the commands that the witness saw start.
	Starts map[string]int
	Facts  []*spindlev1.TurnFact
	// Settled means that all work had ended. Until then, nothing is late.
	Settled bool
}

// A Thread is one thread's part of a History.
type Thread struct {
	ID string
	// Log is the stored events.
	Log []*spindlev1.Event
	// Streams has the stored events that each follower was sent, over all its connections.
	Streams [][]*spindlev1.Event
	// Acknowledged has, by each input's text, every answer to it and to its repeats.
	Acknowledged map[string][]*spindlev1.Routing
}

// A Promise is what a Violation breaks.
type Promise string

// The promises that are checked.
const (
	Inputs     Promise = "an acknowledged input is delivered once"
	Commands   Promise = "a command starts at most once, and only after it is logged"
	Streams    Promise = "every follower sees the log, with no gap or repeat"
	Turns      Promise = "every turn completes with its scripted result"
	Facts      Promise = "each turn has one fact"
	Workspaces Promise = "a workspace has just the effects that were not reported lost"
)

// A Violation is one breach of a promise.
type Violation struct {
	Promise Promise
	// ThreadID is empty if no log has what the violation is about.
	ThreadID string
	Detail   string
}

func (v Violation) String() string {
	return fmt.Sprintf("%s, but %s (thread %q)", v.Promise, v.Detail, v.ThreadID)
}

// A reporter records a violation of one promise in one thread.
type reporter func(format string, args ...any)

// Check returns every violation in a history.
func Check(h History) []Violation {
	var found []Violation
	about := func(promise Promise, threadID string) reporter {
		return func(format string, args ...any) {
			found = append(found, Violation{promise, threadID, fmt.Sprintf(format, args...)})
		}
	}
	starts, facts, homes := newStartAudit(h), newFactAudit(h), map[string]string{}
	for _, thread := range h.Threads {
		checkInputs(thread, h.Settled, homes, about(Inputs, thread.ID))
		checkStreams(thread, h.Settled, about(Streams, thread.ID))
		checkTurns(thread.Log, h.Settled, about(Turns, thread.ID))
		checkWorkspace(thread.Log, about(Workspaces, thread.ID))
		starts.check(thread.Log, about(Commands, thread.ID))
		facts.check(thread.Log, about(Facts, thread.ID))
	}
	starts.checkRest(about(Commands, ""))
	facts.checkRest(about(Facts, ""))
	return found
}
