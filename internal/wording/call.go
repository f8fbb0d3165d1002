package wording

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/toolcall"
	"github.com/spindle/spindle/internal/toolname"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// colours matches the escape sequences of a command that insists on them.
var colours = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[[0-9;]*[mK]`) })

// Call returns a call's shell script, or else a description of one line. That is empty for a tool that has no words of its own.
func Call(tool *spindlev1.ToolCall) (title string, isScript bool) {
	args := toolcall.ArgsOf(tool)
	switch toolname.Of(tool) {
	case toolcall.Command:
		return args.Cmd, args.Cmd != ""
	case toolcall.WriteStdin:
		if args.Chars == "" {
			return fmt.Sprintf("Wait for session %.0f", args.Session), false
		}
		return fmt.Sprintf("Type %s into session %.0f", strconv.Quote(args.Chars), args.Session), false
	case toolcall.ViewImage:
		title = "View " + args.Path
	case toolcall.RequestUserInput:
		title = "Ask the user"
	case toolcall.RequestPermissions:
		title = "Ask for permissions"
	case toolcall.Sleep:
		title = "Sleep for " + Duration(int64(args.DurationMS))
	case toolcall.WaitForSignal:
		title = "Wait for the signal " + args.Name
	case toolcall.WaitForProcess:
		title = fmt.Sprintf("Wait for session %.0f to exit", args.Session)
	case toolcall.WebSearch:
		title = "Search the web: " + strings.Join(args.Queries(), "; ")
	case toolcall.Draw:
		title = "Draw: " + args.Prompt
	default:
		title = delegation(tool, args)
	}
	return text.OneLine(title), false
}

// delegation describes a call that concerns sub-agents, and no other.
func delegation(tool *spindlev1.ToolCall, args toolcall.Args) string {
	if !toolcall.Delegates(tool) {
		return ""
	}
	switch tool.GetName() {
	case "wait_agent":
		return "Wait for sub-agents"
	case "spawn_agent":
		return "Spawn " + cmp.Or(args.TaskName, "a sub-agent") + ": " + args.Message
	case "send_message", "followup_task", "send_input":
		return "Tell " + args.Target + ": " + args.Message
	}
	return ""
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
