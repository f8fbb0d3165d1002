package view

import (
	"cmp"
	"path"
	"slices"
	"time"

	"github.com/spindle/spindle/internal/toolcall"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Thread is a thread's page.
type Thread struct {
	Thread *spindlev1.Thread
	Budget *spindlev1.BudgetUsage
	Tree   Tree
	Turns  Turns
	// Waterfall is nil before the first turn.
	Waterfall *Waterfall
}

// Turns is a page of them, oldest first. Token is its own, and Earlier that of the page before it.
type Turns struct {
	ThreadID, Token, Earlier string
	Turns                    []Turn
}

// A Turn has its newest entries. Its thread is theirs, since a fork's older turns name its parent.
type Turn struct {
	*spindlev1.Turn
	Entries Entries
	// Timeline is nil in a live transcript.
	Timeline *spindlev1.Timeline
}

// Entries is a page of one turn's, with tokens as in Turns.
type Entries struct {
	ThreadID, TurnID, Token, Earlier string
	Entries                          []Entry
	// Start is zero unless there is an earlier page, which has the remarks from before then.
	Start time.Time
}

// An Entry is an item, and for a call also its result. Either of those two may be on another page, and so nil.
type Entry struct {
	ThreadID     string
	Item, Result *spindlev1.Item
	// A remark has neither of those, but one of these.
	Notice Notice
	Check  *spindlev1.CheckRun
}

// A Draft is an item that is being written. Settled is its start, as far as that is shown as Markdown, and Rest the rest.
type Draft struct {
	ID, Settled, Rest string
	Thought           bool
}

// Pair takes items newest first, and returns their entries oldest first, and how many of those lack their call.
func Pair(threadID string, items []*spindlev1.Item) (entries []Entry, lacking int32) {
	places := map[string]int{}
	for _, item := range slices.Backward(items) {
		if result := item.GetToolResult(); result == nil {
			places[item.GetId()], entries = len(entries), append(entries, Entry{ThreadID: threadID, Item: item})
		} else if place, found := places[result.GetCallId()]; found {
			entries[place].Result = item
		} else {
			entries, lacking = append(entries, Entry{ThreadID: threadID, Result: item}), lacking+1
		}
	}
	return entries, lacking
}

// ID is the same before and after a call has its result.
func (e Entry) ID() string { return cmp.Or(e.Item.GetId(), e.Result.GetToolResult().GetCallId()) }

// Command returns a call's shell script, if it has one.
func (e Entry) Command() string {
	call := e.Item.GetToolCall()
	if script, is := wording.Call(call); is {
		return script
	} else if call.GetByUser() {
		return call.GetArguments()
	} else if call != nil {
		return ""
	}
	return e.Result.GetToolResult().GetCommand().GetCommand()
}

// Title describes a call of a tool that has words of its own.
func (e Entry) Title() string {
	if toolcall.RunsScript(e.Item.GetToolCall()) {
		return "Script"
	}
	title, _ := wording.Call(e.Item.GetToolCall())
	return title
}

// Exited reports whether a call's command has an exit code.
func (e Entry) Exited() bool {
	command := e.Result.GetToolResult().GetCommand()
	return command != nil && command.ExitCode != nil
}

// Failed reports whether a call did not do its work.
func (e Entry) Failed() bool {
	result := e.Result.GetToolResult()
	return result != nil && result.GetStatus() != spindlev1.ToolStatus_TOOL_STATUS_COMPLETED || result.GetScript().GetState() == spindlev1.ScriptState_SCRIPT_STATE_FAILED
}

type parts struct {
	ThreadID string
	Parts    []*spindlev1.Part
}

func partsOf(threadID string, list []*spindlev1.Part) parts { return parts{threadID, list} }

type picture struct {
	*spindlev1.Attachment
	ThreadID string
}

func pictureOf(threadID string, image *spindlev1.Attachment) picture { return picture{image, threadID} }

// A Tree is the agents that share a root.
type Tree struct {
	RootID, CurrentID string
	Branches          []*Branch
	Running           bool
}

// A Branch is a sub-agent and those below it.
type Branch struct {
	*spindlev1.SubAgentState
	Name     string
	Current  bool
	Branches []*Branch
}

// TreeOf takes agents of which each follows its parent.
func TreeOf(rootID, currentID string, agents []*spindlev1.SubAgentState) Tree {
	root, tree := &Branch{}, Tree{RootID: rootID, CurrentID: currentID}
	branches := map[string]*Branch{}
	for _, agent := range agents {
		branch := &Branch{SubAgentState: agent, Name: path.Base(agent.GetSubAgent().GetPath()), Current: agent.GetThreadId() == currentID}
		parent := cmp.Or(branches[agent.GetSubAgent().GetParentThreadId()], root)
		parent.Branches, branches[agent.GetThreadId()] = append(parent.Branches, branch), branch
		tree.Running = tree.Running || agent.GetStatus() == spindlev1.SubAgentStatus_SUB_AGENT_STATUS_RUNNING
	}
	tree.Branches = root.Branches
	return tree
}
