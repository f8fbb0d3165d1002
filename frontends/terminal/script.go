package terminal

import (
	"strings"

	"github.com/spindle/spindle/internal/toolcall"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// scriptEnded shows a script that has gone wrong, after its calls.
func (t *Transcript) scriptEnded(item *spindlev1.Item) {
	result := item.GetToolResult()
	switch result.GetScript().GetState() {
	case spindlev1.ScriptState_SCRIPT_STATE_FAILED:
		said := toolcall.TextOf(result)
		failure := &spindlev1.Part{Kind: &spindlev1.Part_Text{Text: said[max(0, strings.LastIndex(said, "Script error:")):]}}
		result = &spindlev1.ToolResult{Status: spindlev1.ToolStatus_TOOL_STATUS_FAILED, Parts: []*spindlev1.Part{failure}}
	case spindlev1.ScriptState_SCRIPT_STATE_UNSPECIFIED, spindlev1.ScriptState_SCRIPT_STATE_LOST:
	default:
		return
	}
	t.calls = append(t.calls, &call{id: item.GetId(), title: "Script", result: &spindlev1.Item{Kind: &spindlev1.Item_ToolResult{ToolResult: result}}})
	t.showCalls()
}
