package thread

import (
	"slices"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// HookContextKind marks the context message that tells the model what a hook has said between two steps.
const HookContextKind = "hook_context"

// The ways in which the next step can be the first of a session.
const (
	BeginsAtStartup       = "startup"
	BeginsOnResuming      = "resume"
	BeginsAfterCompaction = "compact"
)

// HookRun returns the start or, if it has one, the end of a run. It returns nil
// for one that has not started, and for one that concerned a call or a step that is over.
func (t *Turn) HookRun(id string) *spindlev1.HookRun {
	if i := t.hookRun(id); i >= 0 {
		return t.hookRuns[i]
	}
	return nil
}

func (t *Turn) hookRun(id string) int {
	return slices.IndexFunc(t.hookRuns, func(run *spindlev1.HookRun) bool { return run.GetId() == id })
}

// OpenHookRuns returns those that have not ended.
func (t *Turn) OpenHookRuns() []*spindlev1.HookRun {
	return slices.DeleteFunc(slices.Clone(t.hookRuns), func(run *spindlev1.HookRun) bool { return run.GetEndTime() != nil })
}

func (t *Turn) applyToHooks(event *spindlev1.Event) {
	switch kind := event.GetKind().(type) {
	case *spindlev1.Event_HookStarted:
		t.hookRuns = append(t.hookRuns, kind.HookStarted)
	case *spindlev1.Event_HookEnded:
		run := kind.HookEnded
		if i := t.hookRun(run.GetId()); i >= 0 {
			t.hookRuns[i] = run
		}
		if run.GetContext() != "" && (run.GetCallId() != "" || run.GetAsync()) {
			t.UntoldHookContext = append(t.UntoldHookContext, run.GetContext())
		}
	case *spindlev1.Event_ItemCompleted:
		if kind.ItemCompleted.GetContextMessage().GetKind() == HookContextKind {
			t.UntoldHookContext = t.UntoldHookContext[min(1, len(t.UntoldHookContext)):]
		} else if result := kind.ItemCompleted.GetToolResult(); result != nil {
			t.forgetHookRuns(result.GetCallId())
		}
	case *spindlev1.Event_StepStarted:
		if kind.StepStarted.GetCompaction() == 0 { // Otherwise the inputs that they were about are still to come.
			t.forgetHookRuns("")
		}
	}
}

// forgetHookRuns drops those that have ended, of a call or else of none. No owner will come to their event again.
func (t *Turn) forgetHookRuns(callID string) {
	t.hookRuns = slices.DeleteFunc(t.hookRuns, func(run *spindlev1.HookRun) bool { return run.GetEndTime() != nil && run.GetCallId() == callID })
}

// noteBeginning keeps Beginning up to date. It must see an event before the rest of the state does.
func (s *State) noteBeginning(event *spindlev1.Event) {
	switch change, step := event.GetThreadUpdated(), event.GetStepStarted(); {
	case event.GetThreadCreated() != nil, event.GetThreadReverted() != nil && s.Steps == 0:
		s.Beginning = BeginsAtStartup
	case change != nil && change.Archived != nil && !change.GetArchived() && s.archived && s.Steps > 0:
		s.Beginning = BeginsOnResuming
	case event.GetItemCompleted().GetCompaction() != nil:
		s.Beginning = BeginsAfterCompaction
	case step != nil && step.GetCompaction() == 0:
		s.Beginning = ""
	}
}

// Refuse keeps one of the running turn's pending inputs out of the history.
func (l *Log) Refuse(input *spindlev1.InputAccepted, reason string) {
	l.Add(&spindlev1.Event{Kind: &spindlev1.Event_InputRefused{InputRefused: &spindlev1.InputRefused{InputId: input.GetInputId(), Reason: reason}}})
}
