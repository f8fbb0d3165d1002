// Package toolcall is what the front ends know of the built-in tools: their names, and the arguments that are worth showing.
package toolcall

import (
	"encoding/json"
	"strings"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// These are flat names, as toolname.Of gives them.
const (
	Command            = "exec_command"
	WriteStdin         = "write_stdin"
	WaitForProcess     = "wait_for_process"
	WaitForSignal      = "wait_for_signal"
	Patch              = "apply_patch"
	Plan               = "update_plan"
	ViewImage          = "view_image"
	RequestUserInput   = "request_user_input"
	RequestPermissions = "request_permissions"
	Sleep              = "clock__sleep"
	WebSearch          = "web__run"
	Draw               = "image_gen__imagegen"
)

// Args has the arguments that are shown, of whichever tool.
type Args struct {
	Cmd, Workdir, Chars, Path, Name, Prompt string
	Session                                 float64              `json:"session_id"`
	DurationMS                              float64              `json:"duration_ms"`
	Searches                                []struct{ Q string } `json:"search_query"`

	// These concern sub-agents.
	Message, Target, Model string
	TaskName               string `json:"task_name"`
	Effort                 string `json:"reasoning_effort"`
}

// ArgsOf returns those that can be read. The call's result says what is wrong with the rest.
func ArgsOf(call *spindlev1.ToolCall) (args Args) {
	_ = json.Unmarshal([]byte(call.GetArguments()), &args)
	return args
}

// Queries returns those of a search of the web.
func (a Args) Queries() (queries []string) {
	for _, search := range a.Searches {
		queries = append(queries, search.Q)
	}
	return queries
}

// RunsScript reports whether a call is one of Code Mode's.
func RunsScript(call *spindlev1.ToolCall) bool {
	return call.GetNamespace() == "" && (call.GetName() == "exec" || call.GetName() == "wait")
}

// Delegates reports whether a call is in the namespace of either set of tools for sub-agents.
func Delegates(call *spindlev1.ToolCall) bool {
	return call.GetNamespace() == "collaboration" || call.GetNamespace() == "multi_agent_v1"
}

// TextOf joins the texts of a result.
func TextOf(result *spindlev1.ToolResult) string {
	var text strings.Builder
	for _, part := range result.GetParts() {
		text.WriteString(part.GetText())
	}
	return text.String()
}
