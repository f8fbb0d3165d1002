package translate

import (
	"cmp"
	"encoding/json"
	"path"
	"strconv"
	"strings"

	"github.com/spindle/spindle/frontends/codex/internal/wire"
	"github.com/spindle/spindle/internal/toolcall"
	"github.com/spindle/spindle/internal/toolname"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A form is how a call is shown.
type form int

const (
	formTool form = iota
	formCommand
	// formStdin is a command too, but only its question or its result says which.
	formStdin
	formPatch
	formMCP
	formCollab
	formSleep
	formSearch
	formImage
	// formNone is for calls that reach the client as a plan, a question or the calls of a script.
	formNone
)

// A call is what is known of a tool call before its result.
type call struct {
	item        *spindlev1.Item
	threadID    string
	form        form
	script, cwd string
	changes     []*spindlev1.FileChange
}

func newCall(item *spindlev1.Item, threadID, cwd string) *call {
	c, tool := &call{item: item, threadID: threadID, cwd: cwd}, item.GetToolCall()
	switch name := toolname.Of(tool); {
	case tool.GetByUser():
		c.form, c.script = formCommand, tool.GetArguments()
	case isCollab(tool):
		c.form = formCollab
	case name == toolcall.Sleep:
		c.form = formSleep
	case name == toolcall.WebSearch:
		c.form = formSearch
	case name == toolcall.Draw:
		c.form = formImage
	case name == toolcall.Command:
		args := toolcall.ArgsOf(tool)
		c.form, c.script, c.cwd = formCommand, args.Cmd, resolve(cwd, args.Workdir)
		if strings.Contains(args.Cmd, "apply_patch") && strings.Contains(args.Cmd, "*** Begin Patch") {
			c.form = formPatch // Unless its question or its result says otherwise.
		}
	case strings.HasPrefix(tool.GetNamespace(), mcpNamespacePrefix):
		c.form = formMCP
	case toolcall.RunsScript(tool):
		c.form = formNone
	case name == toolcall.WriteStdin, name == toolcall.WaitForProcess:
		c.form = formStdin
	case name == toolcall.Patch:
		c.form = formPatch
	case name == toolcall.Plan, name == toolcall.RequestUserInput, name == toolcall.RequestPermissions:
		c.form = formNone
	}
	return c
}

func resolve(cwd, name string) string {
	if path.IsAbs(name) {
		return name
	}
	return path.Join(cwd, name)
}

func (c *call) learnCommand(script, cwd string) {
	c.script, c.cwd = cmp.Or(script, c.script), cmp.Or(cwd, c.cwd)
	if c.form != formStdin {
		c.form = formCommand
	}
}

// learnResult takes in what a result says of its call.
func (c *call) learnResult(result *spindlev1.ToolResult) {
	if command := result.GetCommand(); command != nil {
		c.learnCommand(command.GetCommand(), command.GetCwd())
	} else if patch := result.GetPatch(); patch != nil {
		c.form, c.changes = formPatch, patch.GetChanges()
	}
}

// show returns the call's item, in progress if result is nil. It returns nil if there is none.
func (c *call) show(result *spindlev1.Item) wire.Item {
	c.learnResult(result.GetToolResult())
	switch {
	case c.form == formCommand, c.form == formStdin && c.script != "":
		return c.command(result)
	case c.form == formPatch:
		return wire.FileChange{ItemHead: c.head("fileChange"), Changes: fileUpdates(c.changes, c.cwd), Status: callStatus(result.GetToolResult())}
	case c.form == formCollab:
		return c.collab(result.GetToolResult())
	case c.form == formSleep:
		return c.sleep()
	case c.form == formSearch:
		return c.webSearch(result.GetToolResult())
	case c.form == formImage:
		return c.imageGeneration(result.GetToolResult())
	case c.form == formMCP:
		return c.mcpCall(result)
	case c.form == formTool:
		return c.tool(result.GetToolResult())
	}
	return nil
}

func (c *call) head(kind string) wire.ItemHead { return wire.ItemHead{Type: kind, ID: c.item.GetId()} }

func commandLine(script string) string { return "bash -lc " + quote(script) }

func commandActions(script string) []wire.CommandAction {
	return []wire.CommandAction{{Type: "unknown", Command: script}}
}

func (c *call) command(item *spindlev1.Item) wire.Item {
	result := item.GetToolResult()
	told := wire.CommandExecution{
		ItemHead: c.head("commandExecution"), Command: commandLine(c.script), CommandActions: commandActions(c.script),
		Cwd: c.cwd, Source: "agent", Status: callStatus(result),
	}
	if c.item.GetToolCall().GetByUser() {
		told.Source = "userShell"
	}
	if result == nil {
		return told
	}
	told.DurationMS = new(max(0, millis(item.GetEndTime())-millis(c.item.GetEndTime())))
	ran := result.GetCommand()
	if ran == nil {
		told.AggregatedOutput = new(toolcall.TextOf(result))
		return told
	}
	told.AggregatedOutput, told.ExitCode = new(ran.GetOutput()), ran.ExitCode
	if ran.GetSessionId() != 0 {
		told.ProcessID = strconv.Itoa(int(ran.GetSessionId()))
	}
	return told
}

func (c *call) tool(result *spindlev1.ToolResult) wire.Item {
	tool := c.item.GetToolCall()
	told := wire.ToolCall{ItemHead: c.head("dynamicToolCall"), Namespace: tool.GetNamespace(), Tool: tool.GetName(), Arguments: c.arguments(), Status: callStatus(result)}
	if told.Status == wire.StatusDeclined {
		told.Status = wire.StatusFailed // This kind of item has no other word for it.
	}
	if result != nil {
		told.Success = new(told.Status == wire.StatusCompleted)
		told.ContentItems = []wire.ToolOutput{{Type: "inputText", Text: new(toolcall.TextOf(result))}}
	}
	return told
}

func (c *call) arguments() any {
	tool := c.item.GetToolCall()
	var arguments any = tool.GetArguments()
	if !tool.GetFreeform() {
		_ = json.Unmarshal([]byte(tool.GetArguments()), &arguments) // What is not JSON stays text.
	}
	return arguments
}

func callStatus(result *spindlev1.ToolResult) string {
	switch {
	case result == nil:
		return wire.StatusInProgress
	case result.GetStatus() == spindlev1.ToolStatus_TOOL_STATUS_DECLINED:
		return wire.StatusDeclined
	case result.GetStatus() == spindlev1.ToolStatus_TOOL_STATUS_COMPLETED && result.GetCommand().GetExitCode() == 0:
		return wire.StatusCompleted
	}
	return wire.StatusFailed
}
