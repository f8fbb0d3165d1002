package check

import (
	"maps"
	"slices"

	"github.com/spindle/spindle/e2e/chaos/script"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A turnAudit follows a log's turns.
type turnAudit struct {
	report reporter
	// tasks are the thread's inputs so far, all of which each answer must name.
	tasks   []string
	running string
	// ended has every turn that was accepted or started.
	ended map[string]bool
	// open has the calls that have no result yet.
	open map[string]bool
}

func checkTurns(log []*spindlev1.Event, settled bool, report reporter) {
	a := turnAudit{report: report, ended: map[string]bool{}, open: map[string]bool{}}
	for _, event := range log {
		switch kind := event.GetKind().(type) {
		case *spindlev1.Event_TurnQueued:
			a.ended[kind.TurnQueued.GetId()] = false
		case *spindlev1.Event_TurnStarted:
			a.start(kind.TurnStarted.GetId())
		case *spindlev1.Event_ItemCompleted:
			a.add(kind.ItemCompleted)
		case *spindlev1.Event_TurnEnded:
			a.end(kind.TurnEnded)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(a.ended)) {
		if settled && !a.ended[id] {
			report("turn %s never ended", id)
		}
	}
}

func (a *turnAudit) start(id string) {
	if a.running != "" || a.ended[id] {
		a.report("turn %s started twice, or while another was running", id)
	}
	a.running, a.ended[id] = id, false
}

func (a *turnAudit) add(item *spindlev1.Item) {
	switch kind := item.GetKind().(type) {
	case *spindlev1.Item_UserMessage:
		a.tasks = append(a.tasks, textOf(kind.UserMessage.GetParts()))
	case *spindlev1.Item_ToolCall:
		a.open[item.GetId()] = true
	case *spindlev1.Item_ToolResult:
		result := kind.ToolResult
		if !a.open[result.GetCallId()] {
			a.report("call %s got a result that it was not waiting for", result.GetCallId())
		}
		if !succeeded(result) && result.GetStatus() != spindlev1.ToolStatus_TOOL_STATUS_UNKNOWN_OUTCOME {
			a.report("call %s, which cannot fail by itself, gave %s: %q", result.GetCallId(), result.GetStatus(), textOf(result.GetParts()))
		}
		delete(a.open, result.GetCallId())
	}
}

func (a *turnAudit) end(turn *spindlev1.Turn) {
	switch id, want := turn.GetId(), script.Answer(a.tasks); {
	case id != a.running:
		a.report("turn %s ended while it was not running", id)
	case turn.GetStatus() != spindlev1.TurnStatus_TURN_STATUS_COMPLETED:
		a.report("turn %s ended as %s: %v", id, turn.GetStatus(), turn.GetError())
	case turn.GetAnswer() != want:
		a.report("turn %s answered %q in place of %q", id, turn.GetAnswer(), want)
	case len(a.open) > 0:
		a.report("turn %s left calls without a result: %s", id, slices.Sorted(maps.Keys(a.open)))
	}
	a.running, a.ended[turn.GetId()] = "", true
	clear(a.open)
}

// succeeded reports whether a call did all its work.
func succeeded(result *spindlev1.ToolResult) bool {
	command := result.GetCommand()
	return result.GetStatus() == spindlev1.ToolStatus_TOOL_STATUS_COMPLETED && command.GetSessionId() == 0 && command.GetExitCode() == 0
}
