package hooks

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/hook"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/prompt"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// briefingForm is contextForm for what is told with a step's inputs.
var briefingForm = extension.Form{Kind: "hook_briefing", Role: contextForm.Role, Marker: contextForm.Marker, StandsAlone: true}

func (v verdicts) companions() (companions []extension.Companion) {
	for _, run := range v {
		companions = append(companions, extension.Companion{Form: briefingForm, Rendering: extension.Rendering{Text: run.GetContext()}})
	}
	return companions
}

// halt returns the error that ends a turn, if there is a reason to.
func halt(what, reason string) error {
	if reason == "" {
		return nil
	}
	return fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_HOOK, "a hook %s: %s", what, reason)
}

// greet fires SessionStart or, for a sub-agent, SubagentStart.
func (f *feature) greet(ctx context.Context, turn *extension.Turn, arrivals *extension.Arrivals) error {
	s, err := f.setOf(ctx, turn)
	if s == nil {
		return err
	}
	o, beginning := occasion{event: hook.SessionStart}, ""
	err = turn.Journal.Stage(func(log *thread.Log) {
		log.WarnOnce(s.warnings...)
		beginning, o.id = log.Beginning, log.WindowID
	})
	source := beginning
	if source == thread.BeginsAtStartup && turn.Settings.GetFollowsClear() {
		source = "clear"
	}
	o.subjects, o.fields = []string{source}, fields{"source": source}
	if turn.SubAgent != nil {
		o.event, o.subjects, o.fields = hook.SubagentStart, []string{turn.SubAgent.GetRole()}, nil
	}
	if err != nil || beginning == "" || turn.SubAgent != nil && beginning != thread.BeginsAtStartup {
		return err
	}
	said, err := f.fire(ctx, turn, s, o)
	if err != nil {
		return err
	}
	arrivals.Preface = append(arrivals.Preface, said.companions()...)
	return halt("stopped the turn", said.reasons(stopped))
}

func (f *feature) screenPrompts(ctx context.Context, turn *extension.Turn, arrivals *extension.Arrivals) error {
	s, err := f.setOf(ctx, turn)
	if len(s.of(hook.UserPromptSubmit)) == 0 {
		return err
	}
	for _, arrival := range arrivals.Inputs {
		if len(arrival.GetInput().GetParts()) == 0 { // It only wakes the thread.
			continue
		}
		said, err := f.fire(ctx, turn, s, occasion{event: hook.UserPromptSubmit, id: arrival.GetInputId(), fields: fields{"prompt": extension.TextOf(arrival.GetInput())}})
		if err != nil {
			return err
		}
		arrival.Companions = append(arrival.Companions, said.companions()...)
		if refusal := halt("refused the message", said.objection()); refusal != nil {
			arrival.Refusal = refusal
		}
	}
	return nil
}

func (f *feature) onCompaction(event spindlev1.HookEvent) func(context.Context, *extension.Turn, spindlev1.CompactionReason) error {
	return func(ctx context.Context, turn *extension.Turn, reason spindlev1.CompactionReason) error {
		s, err := f.setOf(ctx, turn)
		if len(s.of(event)) == 0 {
			return err
		}
		trigger := "auto"
		if reason == spindlev1.CompactionReason_COMPACTION_REASON_USER_REQUESTED {
			trigger = "manual"
		}
		o := occasion{event: event, subjects: []string{trigger}, fields: fields{"trigger": trigger}}
		if err := turn.Journal.Read(func(log *thread.Log) { o.id = log.WindowID }); err != nil {
			return err
		}
		switch said, err := f.fire(ctx, turn, s, o); {
		case err != nil:
			return err
		case event == hook.PreCompact:
			return halt("prevented the compaction", said.objection())
		default:
			return halt("stopped the turn after its compaction", said.reasons(stopped))
		}
	}
}

// reviewAnswer fires Stop or SubagentStop. A hook that blocks sends the model back to work, unless another says to stop.
func (f *feature) reviewAnswer(ctx context.Context, turn *extension.Turn, answer extension.Answer) (feedback string, _ error) {
	o := occasion{event: hook.Stop, fields: fields{"stop_hook_active": answer.Rejections > 0, "last_assistant_message": nil}}
	if turn.SubAgent != nil {
		o.event, o.subjects, o.fields["agent_transcript_path"] = hook.SubagentStop, []string{turn.SubAgent.GetRole()}, nil
	}
	s, err := f.setOf(ctx, turn)
	if len(s.of(o.event)) == 0 {
		return "", err
	}
	var kind spindlev1.TurnKind
	err = turn.Journal.Read(func(log *thread.Log) { kind, o.id = log.Turn.Record.GetKind(), strconv.Itoa(int(log.Turn.Steps)) })
	if err != nil || kind != spindlev1.TurnKind_TURN_KIND_MESSAGE {
		return "", err
	}
	if answer.Text != "" {
		o.fields["last_assistant_message"] = answer.Text
	}
	said, err := f.fire(ctx, turn, s, o)
	if err != nil || said.reasons(stopped) != "" || said.reasons(blocked) == "" {
		return "", err
	}
	return prompt.Enclose("hook_prompt", said.reasons(blocked)), nil
}

// endTurn winds up the hooks of a turn that does not complete, and fires Interrupt.
func (f *feature) endTurn(ctx context.Context, turn *extension.Turn, ending *extension.Ending) {
	if ending.Record.GetStatus() == spindlev1.TurnStatus_TURN_STATUS_COMPLETED {
		return
	}
	s, err := f.setOf(ctx, turn)
	if slices.ContainsFunc(s.of(hook.UserPromptSubmit), func(h armed) bool { return !h.GetAsync() }) {
		ending.RefusePending = "its turn ended before the UserPromptSubmit hooks had let it through"
	} else if err != nil || turn.Tenant == nil || projectMayScreen(turn) {
		ending.RefusePending = "its turn ended before it was known which hooks had to let it through"
	}
	if s != nil {
		err = abandonRuns(ctx, turn)
	}
	if err == nil && turn.SubAgent == nil && ending.Record.GetAbortReason() == thread.ReasonInterrupted && len(s.of(hook.Interrupt)) > 0 {
		_, err = f.fire(ctx, turn, s, occasion{event: hook.Interrupt})
		ending.UsedExecutor = true
	}
	if err != nil {
		ending.Warnings = append(ending.Warnings, "the turn's hooks could not be wound up: "+err.Error())
	}
}

// projectMayScreen reports whether a turn that may not have got to its project's files trusts a UserPromptSubmit hook in some.
func projectMayScreen(turn *extension.Turn) bool {
	if turn.Model != nil || !turn.Settings.GetTrustProject() {
		return false
	}
	for key, state := range turn.Settings.GetHookStates() {
		if strings.Contains(key, ":"+hook.Label(hook.UserPromptSubmit)+":") && !hook.Disabled(state) {
			return true
		}
	}
	return false
}

// abandonRuns ends the hooks that the turn was waiting for.
func abandonRuns(ctx context.Context, turn *extension.Turn) error {
	var ids []string
	err := turn.Journal.Stage(func(log *thread.Log) {
		for _, run := range log.Turn.OpenHookRuns() {
			if !run.GetAsync() {
				run, ids = proto.CloneOf(run), append(ids, run.GetId())
				run.Status, run.Reason = failed, "its turn ended first"
				end(log, run)
			}
		}
	})
	if err != nil || len(ids) == 0 {
		return err
	}
	return turn.Executor.Cancel(ctx, ids)
}
