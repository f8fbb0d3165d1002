package thread

import (
	"cmp"
	"maps"
	"slices"

	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Scripts is what a thread's have left. Its zero value is that of a thread that has run none.
type Scripts struct {
	// Cells has, for each cell that the model has not seen end, the id of the call that started it.
	Cells      map[int32]string
	LastCellID int32
	// StoreSHA256 names what they have stored.
	StoreSHA256 string
	// callsMade counts the calls of each script that may still be running, by that same id.
	callsMade map[string]int32
}

// Clone returns a copy that can be changed.
func (s Scripts) Clone() Scripts {
	s.Cells, s.callsMade = maps.Clone(s.Cells), maps.Clone(s.callsMade)
	return s
}

// Note takes in the result of an exec or a wait.
func (s *Scripts) Note(result *spindlev1.ScriptResult) {
	s.StoreSHA256, s.LastCellID = cmp.Or(result.GetStoreSha256(), s.StoreSHA256), max(s.LastCellID, result.GetCellId())
	if result.GetState() != spindlev1.ScriptState_SCRIPT_STATE_RUNNING {
		delete(s.Cells, result.GetCellId())
		delete(s.callsMade, result.GetCallId())
		return
	}
	if s.Cells == nil {
		s.Cells = map[int32]string{}
	}
	s.Cells[result.GetCellId()] = result.GetCallId()
}

func (s *Scripts) apply(item *spindlev1.Item) {
	switch call, result := item.GetToolCall(), item.GetToolResult(); {
	case call.GetParentCallId() != "":
		if s.callsMade == nil {
			s.callsMade = map[string]int32{}
		}
		s.callsMade[call.GetParentCallId()] = call.GetNestedNumber()
	case result.GetScript() != nil:
		s.Note(result.GetScript())
	case result != nil:
		delete(s.callsMade, result.GetCallId())
	}
}

func (s Scripts) snapshot() *storedv1.Scripts {
	return &storedv1.Scripts{Cells: s.Cells, LastCellId: s.LastCellID, StoreSha256: s.StoreSHA256, CallsMade: s.callsMade}
}

func restoreScripts(s *storedv1.Scripts) Scripts {
	return Scripts{Cells: s.GetCells(), LastCellID: s.GetLastCellId(), StoreSHA256: s.GetStoreSha256(), callsMade: s.GetCallsMade()}.Clone()
}

// FindNested reports whether the log has a script's call of this number, and whether that is still open.
func (s *State) FindNested(call *spindlev1.ToolCall) (logged, open bool) {
	if call.GetNestedNumber() > s.Scripts.callsMade[call.GetParentCallId()] {
		return false, false
	}
	return true, slices.ContainsFunc(s.OpenNested(call.GetParentCallId()), func(other *spindlev1.Item) bool {
		return other.GetToolCall().GetNestedNumber() == call.GetNestedNumber()
	})
}

// OpenNested returns the calls of a script that have no result.
func (s *State) OpenNested(parentID string) []*spindlev1.Item {
	return slices.DeleteFunc(slices.Clone(s.Turn.OpenCalls), func(call *spindlev1.Item) bool { return call.GetToolCall().GetParentCallId() != parentID })
}
