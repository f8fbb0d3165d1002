package check

import (
	"maps"
	"slices"

	"github.com/spindle/spindle/e2e/chaos/script"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A startAudit compares logged commands with what the witness saw, which no rollback of a workspace can hide.
type startAudit struct {
	// unexplained has the starts that no log has accounted for yet.
	unexplained map[string]int
	settled     bool
}

func newStartAudit(h History) startAudit { return startAudit{maps.Clone(h.Starts), h.Settled} }

func (a startAudit) check(log []*spindlev1.Event, report reporter) {
	type command struct {
		label  string
		starts int
	}
	commands := map[string]command{}
	for _, event := range log {
		item := event.GetItemCompleted()
		if label := labelOf(item.GetToolCall()); label != "" {
			starts := a.unexplained[label]
			if starts > 1 {
				report("%s started %d times", label, starts)
			}
			commands[item.GetId()] = command{label, starts}
			delete(a.unexplained, label)
		}
		result := item.GetToolResult()
		if c, labelled := commands[result.GetCallId()]; a.settled && labelled && c.starts == 0 && result.GetCommand() != nil && succeeded(result) {
			report("%s succeeded without starting", c.label)
		}
	}
}

func (a startAudit) checkRest(report reporter) {
	for _, label := range slices.Sorted(maps.Keys(a.unexplained)) {
		report("%s started, and no log has its call", label)
	}
}

// labelOf returns "" for a call that changes nothing itself. A script's calls are in the log one by one.
func labelOf(call *spindlev1.ToolCall) string {
	if labels := script.Labels(call.GetArguments()); len(labels) > 0 && call.GetName() != script.Exec {
		return labels[0]
	}
	return ""
}
