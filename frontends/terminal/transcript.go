// Package terminal shows a turn as it happens: to a person as a Transcript, or
// to a script as JSONLines. Neither lets a model's or a command's text command the terminal.
package terminal

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spindle/spindle/internal/enum"
	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/toolcall"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	// TickInterval is how often a view's Tick should be called.
	TickInterval = 100 * time.Millisecond
	// statusAfter keeps the status from flickering between quick steps.
	statusAfter = 300 * time.Millisecond

	indent = "  "
)

// A Transcript writes one turn's events for a person. It writes only within
// its methods, so between calls the caller may put a question of its own.
type Transcript struct {
	page
	drafts map[string]*prose
	// calls have no result on the page yet. Only the first is shown while it runs.
	calls []*call
	// scripts has the ids of the open calls that run one.
	scripts   map[string]bool
	lastEvent time.Time
	// parked is whether the turn was last put down only to wait, which is no news.
	parked bool
	// checking is whether a check is running.
	checking bool
}

// NewTranscript returns a transcript that writes to out.
func NewTranscript(out io.Writer, look Look) *Transcript {
	return &Transcript{page: page{out: bufio.NewWriter(out), look: look}, drafts: map[string]*prose{}, scripts: map[string]bool{}, lastEvent: time.Now()}
}

// Show adds an event. An error is the output's.
func (t *Transcript) Show(event *spindlev1.Event) error {
	t.lastEvent = time.Now()
	switch kind := event.GetKind().(type) {
	case *spindlev1.Event_TurnQueued:
		t.notice(Dim, "Queued behind the thread's running turn.")
	case *spindlev1.Event_TurnConfigured:
		settings := kind.TurnConfigured.GetSettings()
		t.notice(Dim, fmt.Sprintf("%s from %s, sandbox %s", settings.GetModel(), settings.GetModelProvider(), modeName(settings.GetPermissions())))
	case *spindlev1.Event_Delta:
		t.delta(kind.Delta)
	case *spindlev1.Event_ItemCompleted:
		t.item(kind.ItemCompleted)
	case *spindlev1.Event_QuestionAsked:
		t.asked(kind.QuestionAsked)
	case *spindlev1.Event_QuestionAnswered:
		t.answered(kind.QuestionAnswered)
	case *spindlev1.Event_ApprovalReviewed:
		t.reviewed(kind.ApprovalReviewed)
	case *spindlev1.Event_GoalUpdated:
		t.notice(Dim, GoalText(kind.GoalUpdated.GetGoal()))
	case *spindlev1.Event_HookStarted:
		t.hookRun(kind.HookStarted)
	case *spindlev1.Event_HookEnded:
		t.hookRun(kind.HookEnded)
	case *spindlev1.Event_CheckStarted:
		t.checkStarted(kind.CheckStarted)
	case *spindlev1.Event_CheckEnded:
		t.checkEnded(kind.CheckEnded)
	case *spindlev1.Event_StepRetried:
		t.retry(kind.StepRetried)
	case *spindlev1.Event_TurnSuspended:
		t.parked = kind.TurnSuspended.GetParked()
		t.news(event)
	case *spindlev1.Event_TurnResumed:
		if !t.parked {
			t.notice(Yellow, "! The turn has resumed.")
		}
		t.parked = false
	case *spindlev1.Event_TurnStopRequested:
		// It stays in the block of whatever is being stopped, which has yet to say how it ended.
		t.line(span{Yellow, "! Stopping the turn."})
	case *spindlev1.Event_TurnEnded:
		t.ending(kind.TurnEnded)
	default:
		t.news(event)
	}
	return t.out.Flush()
}

// Tick shows, on a terminal, that a quiet turn is still going.
func (t *Transcript) Tick() error {
	if quiet := time.Since(t.lastEvent); quiet > statusAfter {
		activity := "thinking"
		if len(t.calls)+len(t.scripts) > 0 || t.checking {
			activity = "running"
		}
		t.status(activity, quiet)
	}
	return t.out.Flush()
}

// Settle leaves the cursor at the start of an empty line.
func (t *Transcript) Settle() error {
	t.clearStatus()
	t.endLine()
	return t.out.Flush()
}

func (t *Transcript) notice(style Style, message string) {
	t.enter("notice")
	t.line(span{style, text.OneLine(message)})
}

func (t *Transcript) news(event *spindlev1.Event) {
	if news := wording.News(event); news != "" {
		t.notice(Yellow, "! "+news)
	}
}

func (t *Transcript) retry(retry *spindlev1.StepRetried) {
	withdrawn := ""
	if len(t.drafts) > 0 {
		withdrawn = " The unfinished text above is withdrawn."
	}
	clear(t.drafts)
	next := ", retrying in " + wording.Duration(retry.GetDelay().AsDuration().Milliseconds())
	if retry.GetGivenUp() {
		next = ""
	}
	t.notice(Yellow, fmt.Sprintf("! Attempt %d failed%s: %s.%s", retry.GetAttempt(), next, strings.TrimSuffix(retry.GetError().GetMessage(), "."), withdrawn))
}

func (t *Transcript) delta(delta *spindlev1.Delta) {
	switch delta.GetKind() {
	case spindlev1.DeltaKind_DELTA_KIND_MESSAGE:
		t.draft(delta.GetItemId(), Plain).add(&t.page, delta.GetText())
	case spindlev1.DeltaKind_DELTA_KIND_REASONING_SUMMARY:
		t.draft(delta.GetItemId(), Italic).add(&t.page, delta.GetText())
	case spindlev1.DeltaKind_DELTA_KIND_COMMAND_OUTPUT:
		if call := t.call(delta.GetItemId()); call != nil {
			call.hear(delta.GetText())
			t.showCalls()
		}
	}
}

func (t *Transcript) item(item *spindlev1.Item) {
	defer delete(t.drafts, item.GetId())
	switch kind := item.GetKind().(type) {
	case *spindlev1.Item_AgentMessage:
		t.draft(item.GetId(), Plain).complete(&t.page, kind.AgentMessage.GetText())
	case *spindlev1.Item_Reasoning:
		t.draft(item.GetId(), Italic).complete(&t.page, strings.Join(kind.Reasoning.GetSummary(), "\n\n"))
	case *spindlev1.Item_ContextMessage:
		if kind.ContextMessage.GetKind() == "agent_mail" {
			t.mail(item.GetId(), kind.ContextMessage.GetText())
		}
	case *spindlev1.Item_ToolCall:
		if toolcall.RunsScript(kind.ToolCall) {
			t.scripts[item.GetId()] = true
			break
		}
		t.calls = append(t.calls, newCall(item.GetId(), kind.ToolCall))
		t.showCalls()
	case *spindlev1.Item_ToolResult:
		if call := t.call(kind.ToolResult.GetCallId()); call != nil {
			call.result = item
			t.showCalls()
		} else if t.scripts[kind.ToolResult.GetCallId()] {
			delete(t.scripts, kind.ToolResult.GetCallId())
			t.scriptEnded(item)
		}
	}
}

func (t *Transcript) asked(question *spindlev1.Question) {
	if call := t.call(question.GetCallId()); call != nil {
		call.question = question
		if question.GetClientTool() != nil {
			call.verdicts = append(call.verdicts, span{Yellow, "… waiting for the client that has this tool"})
			t.showCalls()
		}
	}
	// Another call's output must not seem to follow from the question.
	if t.block != question.GetCallId() {
		t.block = "question"
	}
}

func (t *Transcript) answered(answered *spindlev1.QuestionAnswered) {
	for _, call := range t.calls {
		if call.question != nil && call.question.GetId() == answered.GetQuestionId() {
			call.decide(answered.GetAnswer())
		}
	}
	t.showCalls()
}

func (t *Transcript) draft(id string, style Style) *prose {
	if t.drafts[id] == nil {
		t.drafts[id] = &prose{id: id, style: style}
	}
	return t.drafts[id]
}

func (t *Transcript) call(id string) *call {
	for _, call := range t.calls {
		if call.id == id {
			return call
		}
	}
	return nil
}

// showCalls writes calls one after the other, though they may run at once.
func (t *Transcript) showCalls() {
	for len(t.calls) > 0 && t.calls[0].result != nil {
		t.calls[0].showResult(&t.page)
		t.calls = t.calls[1:]
	}
	if len(t.calls) > 0 {
		t.calls[0].showProgress(&t.page)
	}
}

func modeName(permissions *spindlev1.Permissions) string {
	return enum.Name(cmp.Or(permissions.GetSandboxMode(), spindlev1.SandboxMode_SANDBOX_MODE_WORKSPACE_WRITE))
}
