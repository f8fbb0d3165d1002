package limits

import (
	"fmt"
	"slices"
	"time"
)

const (
	// maxBreaches bounds those that wait to be told. The oldest go first.
	maxBreaches = 16
	// A call that succeeds within eventfulTime leaves the kernel's counters to the patrols.
	eventfulTime = 50 * time.Millisecond
	// noticeableWait is the least waiting for the CPU that is told.
	noticeableWait = time.Second
)

// A breach is a limit that was reached.
type breach struct {
	resource Resource
	limits   Limits
	// culprit has no box if no command was ended.
	culprit command
	// overheard means that another command's call has told of it.
	overheard bool
}

func (s *Share) record(b breach) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b.limits = s.limits
	// A breach with a culprit says all that one without would.
	s.breaches = slices.DeleteFunc(s.breaches, func(old breach) bool { return old.resource == b.resource && old.culprit.box == nil })
	s.breaches = append(s.breaches[max(0, len(s.breaches)-maxBreaches+1):], b)
}

// A Call is a wait on a command that has come to its end.
type Call struct {
	Box     Sandbox
	Command uint64
	Waited  time.Duration
	Failed  bool
}

// A Report is what a call's result says of limits.
type Report struct {
	// Notices are for the model.
	Notices []string
	// OutOfMemory means that the kernel has killed a process, which may have been the sandbox's own.
	OutOfMemory bool
}

// Report returns what has happened since the last one. A command's own end is kept for its own call.
func (s *Share) Report(call Call) (report Report) {
	if call.Failed || call.Waited >= eventfulTime {
		s.tasks.enforce()
	}
	full := s.disk.settle(s.life)

	s.mu.Lock()
	defer s.mu.Unlock()
	var kept []breach
	for _, b := range s.breaches {
		own := b.culprit.box == call.Box && b.culprit.Command == call.Command
		if own || !b.overheard {
			report.Notices = append(report.Notices, b.notice(own))
			report.OutOfMemory = report.OutOfMemory || b.resource == Memory
			full = full && b.resource != Disk
		}
		if b.overheard = true; !own && b.culprit.box != nil {
			kept = append(kept, b)
		}
	}
	if s.breaches = kept; full {
		report.Notices = append(report.Notices, breach{resource: Disk, limits: s.limits}.notice(false))
	}
	if call.Waited >= noticeableWait && s.wasThrottled() {
		report.Notices = append(report.Notices, breach{resource: CPU, limits: s.limits}.notice(false))
	}
	return report
}

// wasThrottled needs mu.
func (s *Share) wasThrottled() bool {
	total := s.Group.Throttled()
	if total-s.throttled < noticeableWait {
		return false
	}
	s.throttled = total
	return true
}

func (b breach) notice(own bool) string {
	var outcome string
	switch {
	case own:
		outcome = "so this command was ended."
	case b.culprit.box != nil:
		outcome = fmt.Sprintf("so another command, which ran %.16q, was ended.", b.culprit.Program)
	default:
		outcome = map[Resource]string{
			Memory: "so a process was killed.", CPU: "so its commands were slowed down.",
			Processes: "so some could not be started.", Disk: "so it is full.",
		}[b.resource]
	}
	notice := fmt.Sprintf("The sandbox reached its limit of %s, %s", b.limits.describe(b.resource), outcome)
	if b.resource == Disk {
		notice += " The workspace, the home folder and /tmp count together. While they are over the limit, no command or patch" +
			" can write to a file: delete some with a command that does nothing else, such as rm."
	}
	return notice
}
