package terminal

import (
	"fmt"

	"github.com/spindle/spindle/internal/hook"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

var hookVerbs = map[spindlev1.HookStatus]string{spindlev1.HookStatus_HOOK_STATUS_BLOCKED: "objects", spindlev1.HookStatus_HOOK_STATUS_STOPPED: "says to stop"}

// hookRun shows only what a hook has to say. A failure comes as a warning, and a refusal with whatever was refused.
func (t *Transcript) hookRun(run *spindlev1.HookRun) {
	name := hook.EventName(run.GetEvent()) + " hook"
	if run.GetEndTime() == nil {
		if run.GetStatusMessage() != "" {
			t.notice(Dim, clip(name+": "+run.GetStatusMessage()))
		}
		return
	}
	if run.GetSystemMessage() != "" {
		t.notice(Yellow, clip("! "+name+": "+run.GetSystemMessage()))
	}
	if verb := hookVerbs[run.GetStatus()]; verb != "" && !hook.Guards(run.GetEvent()) && !run.GetAsync() {
		t.notice(Yellow, clip(fmt.Sprintf("! A %s %s: %s", name, verb, run.GetReason())))
	}
}
