package hooks

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/hook"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	blockingExit = 2
	// maxSaidBytes bounds a reason, and a message for people.
	maxSaidBytes = 16 << 10
)

// An utterance is what a hook has said.
type utterance struct {
	exitCode       int32
	stdout, stderr string
}

// output is the JSON that a hook may print.
type output struct {
	Continue       *bool  `json:"continue"`
	StopReason     string `json:"stopReason"`
	SystemMessage  string `json:"systemMessage"`
	SuppressOutput bool   `json:"suppressOutput"` // Nobody is shown a hook's raw output in any case.
	Decision       string `json:"decision"`
	Reason         string `json:"reason"`
	Specific       struct {
		Event              string                     `json:"hookEventName"`
		Context            string                     `json:"additionalContext"`
		PermissionDecision string                     `json:"permissionDecision"`
		PermissionReason   string                     `json:"permissionDecisionReason"`
		UpdatedInput       map[string]json.RawMessage `json:"updatedInput"`
		Decision           *struct {
			Behavior string `json:"behavior"`
			Message  string `json:"message"`
		} `json:"decision"`
	} `json:"hookSpecificOutput"`
}

func canBlock(event spindlev1.HookEvent) bool {
	return hook.Guards(event) || event == hook.PostToolUse || isStop(event)
}

func isStop(event spindlev1.HookEvent) bool { return event == hook.Stop || event == hook.SubagentStop }

// interpret writes what was said into a run. It fails for what has no meaning at the run's event.
func (u utterance) interpret(run *spindlev1.HookRun) error {
	event, stdout, stderr := run.GetEvent(), strings.TrimSpace(u.stdout), strings.TrimSpace(u.stderr)
	run.Status = completed
	switch {
	case u.exitCode == blockingExit && canBlock(event) && stderr != "":
		run.Status, run.Reason = blocked, stderr
	case u.exitCode != 0:
		return errors.New(strings.TrimSuffix(fmt.Sprintf("it exited with code %d: %s", u.exitCode, stderr), ": "))
	case strings.HasPrefix(stdout, "{"):
		var said output
		decoder := json.NewDecoder(strings.NewReader(stdout))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&said); err != nil {
			return fmt.Errorf("its JSON cannot be used: %w", err)
		} else if decoder.InputOffset() < int64(len(stdout)) {
			return errors.New("it printed more after its JSON")
		}
		return said.interpret(run)
	case stdout != "" && isStop(event):
		return errors.New("it printed text, where it must print JSON or nothing")
	case slices.Contains([]spindlev1.HookEvent{hook.SessionStart, hook.SubagentStart, hook.UserPromptSubmit}, event):
		run.Context = stdout
	}
	return nil
}

func (o output) interpret(run *spindlev1.HookRun) error {
	if err := o.check(run.GetEvent()); err != nil {
		return err
	}
	specific := o.Specific
	run.SystemMessage, run.Context = o.SystemMessage, strings.TrimSpace(specific.Context)
	switch {
	case o.Continue != nil && !*o.Continue:
		run.Status, run.Reason = stopped, cmp.Or(o.StopReason, o.Reason, "it gave no reason")
	case o.Decision == "block":
		run.Status, run.Reason = blocked, o.Reason
	case specific.PermissionDecision == "deny":
		run.Status, run.Reason = blocked, cmp.Or(specific.PermissionReason, "it gave no reason")
	case specific.Decision != nil && specific.Decision.Behavior == "deny":
		run.Status, run.Reason = blocked, cmp.Or(specific.Decision.Message, "it gave no reason")
	case specific.Decision != nil:
		run.Allows = true
	case specific.UpdatedInput != nil:
		updated, err := json.Marshal(specific.UpdatedInput)
		run.UpdatedInput = string(updated)
		return err
	}
	return nil
}

func (o output) check(event spindlev1.HookEvent) error {
	specific, name := o.Specific, hook.EventName(event)
	switch {
	case specific.Event != "" && specific.Event != name:
		return fmt.Errorf("its hookEventName is %.40q, and the event is %s", specific.Event, name)
	case specific.Context != "" && !hook.TakesContext(event):
		return fmt.Errorf("%s takes no additionalContext", name)
	case o.Decision == "block" && (!canBlock(event) || strings.TrimSpace(o.Reason) == ""):
		return errors.New("to block takes a reason, and an event that can be blocked")
	case !slices.Contains([]string{"", "block", "approve"}, o.Decision):
		return fmt.Errorf("its decision is %.40q, and can only be block", o.Decision)
	case event != hook.PreToolUse && (specific.PermissionDecision != "" || specific.UpdatedInput != nil):
		return errors.New("permissionDecision and updatedInput are only for PreToolUse")
	case !slices.Contains([]string{"", "allow", "deny"}, specific.PermissionDecision):
		return fmt.Errorf("its permissionDecision is %.40q, and must be allow or deny", specific.PermissionDecision)
	case specific.Decision == nil:
		return nil
	case event != hook.PermissionRequest || specific.Decision.Behavior != "allow" && specific.Decision.Behavior != "deny":
		return errors.New("hookSpecificOutput.decision is only for PermissionRequest, and its behavior must be allow or deny")
	}
	return nil
}
