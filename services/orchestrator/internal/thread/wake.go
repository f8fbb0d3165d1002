package thread

import (
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

// MaxKeptSignals bounds the signals that a thread has been sent, and has not waited for.
const MaxKeptSignals = 64

// The causes for which a wait ends.
const (
	WokenBySubject = spindlev1.WakeCause_WAKE_CAUSE_SUBJECT
	WokenByTime    = spindlev1.WakeCause_WAKE_CAUSE_TIME
	WokenByInput   = spindlev1.WakeCause_WAKE_CAUSE_INPUT
)

// A Wake is how a wait has ended.
type Wake struct {
	// Wait is as it was first logged.
	*spindlev1.Wait
	Cause spindlev1.WakeCause
	// Signal is the one that ended it, if one did.
	Signal *spindlev1.Signal
	Began  time.Time
	Took   time.Duration
}

// BeginWait has a call wait for the nth time, and returns that wait as the log has it. A call that is
// run again after a takeover finds its wait, with the end that it had at first, and does not begin another.
func (l *Log) BeginWait(callID string, nth int, wait *spindlev1.Wait) *spindlev1.Wait {
	wait.Id, wait.CallId = uuid.NewSHA1(uuid.NameSpaceOID, fmt.Appendf(nil, "%s/%d", callID, nth)).String(), callID
	if logged := l.Turn.Wake(wait.GetId()); logged != nil {
		return logged.Wait
	}
	l.Add(&spindlev1.Event{Kind: &spindlev1.Event_WaitBegan{WaitBegan: wait}})
	if l.wake(); wait.GetProcess() != nil && l.isWaiting(wait.GetId()) {
		l.batch.Watched = append(l.batch.Watched, wait.GetId())
	}
	return wait
}

// Wake returns what has become of one of the turn's waits, or nil if there is no such wait. While it lasts, it has no cause.
func (t *Turn) Wake(waitID string) *Wake {
	if begun := t.waits[waitID]; begun != nil {
		return new(*begun)
	}
	return nil
}

// Signal ends a wait for a signal, and reports that it did. Otherwise the thread keeps the signal. After an error, nothing has been added.
func (l *Log) Signal(signal *spindlev1.Signal) (woke bool, _ error) {
	if err := l.checkNotArchived(); err != nil {
		return false, err
	}
	awaited := slices.ContainsFunc(l.summary.GetWaits(), func(wait *spindlev1.Wait) bool { return wait.GetSignal() == signal.GetName() })
	if !awaited && len(l.signals) >= MaxKeptSignals && l.signalNamed(signal.GetName()) < 0 {
		return false, fault.New(fault.KindLimit, "thread %s keeps %d signals that it has not waited for, and takes none of another name", l.key.ID, MaxKeptSignals)
	}
	l.Add(&spindlev1.Event{Kind: &spindlev1.Event_SignalReceived{SignalReceived: signal}})
	l.wake()
	return awaited, nil
}

// wake ends each wait that has cause to. It follows every change that could give one, and so shares its commit.
func (l *Log) wake() {
	for _, wait := range slices.Clone(l.summary.GetWaits()) {
		switch {
		case l.hasHappened(wait):
			l.endWait(wait.GetId(), WokenBySubject)
		case len(l.Turn.Pending) > 0:
			l.endWait(wait.GetId(), WokenByInput)
		case !l.now().Before(wait.GetEndTime().AsTime()):
			l.endWait(wait.GetId(), WokenByTime)
		}
	}
}

// hasHappened knows nothing of processes, whose exit comes by letter.
func (s *State) hasHappened(wait *spindlev1.Wait) bool {
	if wanted := wait.GetMail(); wanted != nil {
		senders := wanted.GetSenderThreadIds()
		return slices.ContainsFunc(s.Mailbox[min(int(wanted.GetKnown()), len(s.Mailbox)):], func(mail *spindlev1.Mail) bool {
			return len(senders) == 0 || slices.Contains(senders, mail.GetSenderThreadId())
		})
	}
	return s.signalNamed(wait.GetSignal()) >= 0
}

// endWait does nothing to a wait that is over.
func (l *Log) endWait(waitID string, cause spindlev1.WakeCause) {
	if l.isWaiting(waitID) {
		l.Add(&spindlev1.Event{Kind: &spindlev1.Event_WaitEnded{WaitEnded: &spindlev1.WaitEnded{WaitId: waitID, Cause: cause}}})
	}
}

func (l *Log) withdrawWaits(callID string) {
	for _, wait := range slices.Clone(l.summary.GetWaits()) {
		if wait.GetCallId() == callID {
			l.endWait(wait.GetId(), spindlev1.WakeCause_WAKE_CAUSE_WITHDRAWN)
		}
	}
}

func (s *State) isWaiting(waitID string) bool {
	return slices.ContainsFunc(s.summary.GetWaits(), func(wait *spindlev1.Wait) bool { return wait.GetId() == waitID })
}

func (s *State) signalNamed(name string) int {
	return slices.IndexFunc(s.signals, func(signal *spindlev1.Signal) bool { return signal.GetName() == name })
}

// isAsleep reports whether the turn waits, and for no process: that would be at work for it.
func (s *State) isAsleep() bool {
	waits := s.summary.GetWaits()
	return len(waits) > 0 && !slices.ContainsFunc(waits, func(wait *spindlev1.Wait) bool { return wait.GetProcess() != nil })
}

// tallySleep comes before each change of the waits.
func (s *State) tallySleep(at time.Time) {
	if s.isAsleep() {
		s.Turn.Slept += at.Sub(s.Turn.asleepSince)
	}
	s.Turn.asleepSince = at
}

func (s *State) waitBegan(wait *spindlev1.Wait, at time.Time) {
	s.tallySleep(at)
	if s.Turn.waits == nil {
		s.Turn.waits = map[string]*Wake{}
	}
	s.summary.Waits, s.Turn.waits[wait.GetId()] = append(s.summary.Waits, wait), &Wake{Wait: wait, Began: at}
}

func (s *State) waitEnded(ended *spindlev1.WaitEnded, at time.Time) {
	s.tallySleep(at)
	begun := s.Turn.waits[ended.GetWaitId()]
	begun.Cause, begun.Took, s.Turn.Parked = ended.GetCause(), at.Sub(begun.Began), false
	if i := s.signalNamed(begun.GetSignal()); i >= 0 && begun.Cause == WokenBySubject {
		begun.Signal = s.signals[i]
		s.signals = slices.Delete(s.signals, i, i+1)
	}
	s.summary.Waits = slices.DeleteFunc(s.summary.GetWaits(), func(wait *spindlev1.Wait) bool { return wait.GetId() == ended.GetWaitId() })
}

func (s *State) signalled(signal *spindlev1.Signal) {
	if i := s.signalNamed(signal.GetName()); i >= 0 {
		s.signals[i] = signal
	} else {
		s.signals = append(s.signals, signal)
	}
}
