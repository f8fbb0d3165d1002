package wording

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// colours matches the escape sequences of a command that insists on them.
var colours = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[[0-9;]*[mK]`) })

// callArgs has the arguments that titles show, of whichever tool.
type callArgs struct {
	Cmd, Chars, Path, Name, Message, Target, Prompt string
	Queries                                         []struct{ Q string } `json:"search_query"`
	TaskName                                        string               `json:"task_name"`
	Session                                         float64              `json:"session_id"`
	Duration                                        float64              `json:"duration_ms"`
}

// Call returns a call's shell script, or else a description of one line. That is empty for a tool that has no words of its own.
func Call(tool *spindlev1.ToolCall) (title string, isScript bool) {
	var args callArgs
	_ = json.Unmarshal([]byte(tool.GetArguments()), &args) // The result says what is wrong with them.
	switch tool.GetNamespace() + "." + tool.GetName() {
	case ".exec_command":
		return args.Cmd, args.Cmd != ""
	case ".write_stdin":
		if args.Chars == "" {
			return fmt.Sprintf("Wait for session %.0f", args.Session), false
		}
		return fmt.Sprintf("Type %s into session %.0f", strconv.Quote(args.Chars), args.Session), false
	case ".view_image":
		title = "View " + args.Path
	case ".request_user_input":
		title = "Ask the user"
	case ".request_permissions":
		title = "Ask for permissions"
	case "clock.sleep":
		title = "Sleep for " + Duration(int64(args.Duration))
	case ".wait_for_signal":
		title = "Wait for the signal " + args.Name
	case ".wait_for_process":
		title = fmt.Sprintf("Wait for session %.0f to exit", args.Session)
	case "collaboration.wait_agent", "multi_agent_v1.wait_agent":
		title = "Wait for sub-agents"
	case "collaboration.spawn_agent", "multi_agent_v1.spawn_agent":
		title = "Spawn " + cmp.Or(args.TaskName, "a sub-agent") + ": " + args.Message
	case "collaboration.send_message", "collaboration.followup_task", "multi_agent_v1.send_input":
		title = "Tell " + args.Target + ": " + args.Message
	case "web.run":
		queries := make([]string, len(args.Queries))
		for i, query := range args.Queries {
			queries[i] = query.Q
		}
		title = "Search the web: " + strings.Join(queries, "; ")
	case "image_gen.imagegen":
		title = "Draw: " + args.Prompt
	}
	return text.OneLine(title), false
}

// RunsScript reports whether a call is one of Code Mode's.
func RunsScript(call *spindlev1.ToolCall) bool {
	return call.GetNamespace() == "" && (call.GetName() == "exec" || call.GetName() == "wait")
}

// OutputLine returns what a terminal would be left with, after a progress bar's carriage returns, and without colours.
func OutputLine(line string) string {
	return colours().ReplaceAllString(line[strings.LastIndexByte(line, '\r')+1:], "")
}

// Verb says what a change does to its file.
func Verb(change *spindlev1.FileChange) string {
	switch {
	case change.GetKind() == spindlev1.FileChangeKind_FILE_CHANGE_KIND_ADD:
		return "Add"
	case change.GetKind() == spindlev1.FileChangeKind_FILE_CHANGE_KIND_DELETE:
		return "Delete"
	case change.GetMovePath() != "":
		return "Move"
	}
	return "Edit"
}
