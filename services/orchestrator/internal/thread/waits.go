package thread

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// AwaitShare says why the running turn waits for its share or, given nil, that it does not.
func (l *Log) AwaitShare(wait *spindlev1.ShareWait) {
	if wait.GetReason() != l.summary.GetWaitingForShare().GetReason() {
		said := &spindlev1.ShareWait{Reason: wait.GetReason(), Queued: wait.GetQueued()}
		l.Add(&spindlev1.Event{Kind: &spindlev1.Event_ShareWait{ShareWait: said}})
	}
}

// StopWaiting ends the running turn's waits for an executor and for its share.
func (l *Log) StopWaiting() {
	l.AwaitExecutor("")
	l.AwaitShare(nil)
}

// HandOverWaits is StopWaiting for a change of owners. A turn that is queued stays so, which tells the next that it has no place.
func (l *Log) HandOverWaits() {
	if l.AwaitExecutor(""); !l.IsQueued() {
		l.AwaitShare(nil)
	}
}

// IsQueued reports whether the running turn waits for a place under its tenant's quotas.
func (s *State) IsQueued() bool { return s.summary.GetWaitingForShare().GetQueued() }

func (s *State) awaitsShare(wait *spindlev1.ShareWait, at time.Time) {
	if s.summary.GetWaitingForShare() != nil {
		s.Turn.Deferred += at.Sub(s.Turn.deferredSince)
	}
	if s.summary.WaitingForShare, s.Turn.deferredSince = wait, at; wait.GetReason() == "" {
		s.summary.WaitingForShare = nil
	}
}

// Ran returns how long the running turn has run, less its waits for people, for executors and for its share.
func (s *State) Ran(now time.Time) time.Duration {
	t := s.Turn
	switch {
	case s.summary.GetWaitingForShare() != nil:
		now = t.deferredSince
	case s.summary.GetWaitingForExecutor() != "":
		now = t.queuedSince
	case len(s.summary.GetQuestions()) > 0 && !t.sampling:
		now = t.waitingSince
	}
	return time.Duration(t.Timing.Profile.GetDurationMs())*time.Millisecond + now.Sub(t.Timing.Time) - t.Waited - t.Queued - t.Deferred
}

// Worked is Ran, less the time that the turn has been asleep.
func (s *State) Worked(now time.Time) time.Duration {
	worked := s.Ran(now) - s.Turn.Slept
	if s.isAsleep() {
		worked -= now.Sub(s.Turn.asleepSince)
	}
	return worked
}

// Expire ends the questions and the waits whose time is up.
func (l *Log) Expire() {
	l.wake()
	for _, question := range slices.Clone(l.summary.GetQuestions()) {
		if l.hasExpired(question) {
			l.addAnswer(question.GetId(), &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_EXPIRED})
		}
	}
}

func (l *Log) hasExpired(question *spindlev1.Question) bool {
	return question.GetExpireTime() != nil && !l.now().Before(question.GetExpireTime().AsTime())
}

// nextExpiry is zero if no question or wait will expire.
func (s *State) nextExpiry() (next time.Time) {
	note := func(at *timestamppb.Timestamp) {
		if at != nil && (next.IsZero() || at.AsTime().Before(next)) {
			next = at.AsTime()
		}
	}
	for _, question := range s.summary.GetQuestions() {
		note(question.GetExpireTime())
	}
	for _, wait := range s.summary.GetWaits() {
		note(wait.GetEndTime())
	}
	return next
}
