package check

import (
	"maps"
	"slices"

	"github.com/spindle/spindle/e2e/chaos/script"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// An expectation is what the log has said of one call's effect. Of any other label, the workspace has none.
type expectation int

const (
	absent expectation = iota
	// either is for a call that has no result yet, or an unknown one. The next look settles it.
	either
	present
)

// A workspaceAudit compares each of the model's looks at its workspace with what the log had said by then.
type workspaceAudit struct {
	report reporter
	// labels has each call's, by its id. A look has none.
	labels map[string]string
	// expected is by label.
	expected map[string]expectation
}

func checkWorkspace(log []*spindlev1.Event, report reporter) {
	a := workspaceAudit{report, map[string]string{}, map[string]expectation{}}
	generations := map[string]int64{}
	for i, event := range log {
		a.lose(event.GetWorkspaceMoved())
		if dispatched := event.GetCallDispatched(); dispatched != nil {
			generations[dispatched.GetCallId()] = dispatched.GetWorkspaceGeneration()
		}
		item := event.GetItemCompleted()
		if label := labelOf(item.GetToolCall()); label != "" {
			a.labels[item.GetId()], a.expected[label] = label, either
		}
		if result := item.GetToolResult(); succeeded(result) && result.GetScript() == nil {
			if label := a.labels[result.GetCallId()]; label != "" {
				a.expected[label] = present
			} else {
				a.lose(toldWith(log[i:], generations[result.GetCallId()]))
				a.compare(event.GetSeq(), script.Labels(result.GetCommand().GetOutput()))
			}
		}
	}
}

// toldWith returns the move to a generation, if the model hears of it in the same request as of a result. A call
// that finds its executor lost runs in the next generation, and so has its result in the log before the move.
func toldWith(fromResult []*spindlev1.Event, generation int64) *spindlev1.WorkspaceMoved {
	for _, event := range fromResult {
		if moved := event.GetWorkspaceMoved(); generation != 0 && moved.GetGeneration() == generation {
			return moved
		} else if event.GetStepStarted() != nil {
			break
		}
	}
	return nil
}

func (a workspaceAudit) lose(moved *spindlev1.WorkspaceMoved) {
	for _, id := range moved.GetLostCallIds() {
		if label := a.labels[id]; a.expected[label] == present {
			a.expected[label] = absent
		}
	}
}

func (a workspaceAudit) compare(seq int64, found []string) {
	seen := map[string]bool{}
	for _, label := range found {
		if seen[label] {
			a.report("%s was there twice at event %d", label, seq)
		} else if a.expected[label] == absent {
			a.report("%s was there at event %d, though it was reported lost or never called", label, seq)
		}
		seen[label] = true
	}
	for _, label := range slices.Sorted(maps.Keys(a.expected)) {
		if a.expected[label] == present && !seen[label] {
			a.report("%s was gone at event %d, and nobody was told", label, seq)
		}
	}
	// From here on, the workspace must stay as it was found.
	clear(a.expected)
	for label := range seen {
		a.expected[label] = present
	}
}
