package terminal

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/toolcall"
	"github.com/spindle/spindle/internal/toolname"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A person is shown the start and the end of what a call prints. JSONLines has it all.
const (
	headLines    = 12
	tailLines    = 8
	commandLines = 12
	hunkLines    = 40
	maxLineBytes = 400
	// maxHeardBytes is ample for headLines.
	maxHeardBytes = 64 << 10
)

// A call is a tool call on its way to the page.
type call struct {
	id   string
	tool string
	// title is the script, or else a description. A call with a view of its own has none.
	title    string
	isScript bool

	heard  strings.Builder
	titled bool
	shown  int // Lines of output.
	result *spindlev1.Item

	question *spindlev1.Question
	// verdicts are the answers to its questions that are not on the page yet.
	verdicts []span
}

func newCall(id string, tool *spindlev1.ToolCall) *call {
	c := &call{id: id, tool: toolname.Of(tool)}
	if c.title, c.isScript = wording.Call(tool); c.title == "" && c.tool != toolcall.Patch && c.tool != toolcall.Plan {
		c.title = text.OneLine(c.tool + " " + tool.GetArguments())
	}
	return c
}

func (c *call) hear(output string) {
	if c.heard.Len() < maxHeardBytes {
		c.heard.WriteString(output)
	}
}

// showProgress writes the title, and the first lines of output as they are completed.
func (c *call) showProgress(p *page) {
	if c.title == "" || c.shown == headLines {
		return
	}
	if !c.titled || len(c.verdicts) > 0 {
		c.enter(p)
	}
	heard := c.heard.String()
	lines := splitLines(heard[:strings.LastIndexByte(heard, '\n')+1])
	for ; c.shown < min(len(lines), headLines); c.shown++ {
		c.enter(p)
		outputLine(p, lines[c.shown])
	}
}

// enter writes the title again if something else came between, and then any new verdicts.
func (c *call) enter(p *page) {
	if p.enter(c.id) {
		c.showTitle(p)
	}
	for _, verdict := range c.verdicts {
		p.line(span{Plain, indent}, verdict)
	}
	c.verdicts = nil
}

func (c *call) showTitle(p *page) {
	c.titled = true
	if !c.isScript {
		p.line(span{Cyan, "• "}, span{Bold, clip(cmp.Or(c.title, c.tool))})
		return
	}
	prompt := "$ "
	// A command is never clipped sideways: its end may be what matters.
	abridge(p, splitLines(c.title), commandLines, 0, func(line string) {
		p.line(span{Cyan, prompt}, span{Bold, line})
		prompt = indent
	})
}

func (c *call) showResult(p *page) {
	result := c.result.GetToolResult()
	switch detail := result.GetDetail().(type) {
	case *spindlev1.ToolResult_Command:
		c.enter(p)
		c.showOutput(p, detail.Command.GetOutput())
		c.showExit(p, detail.Command)
	case *spindlev1.ToolResult_Patch:
		p.enter(c.id)
		showPatch(p, detail.Patch)
	case *spindlev1.ToolResult_Plan:
		p.enter(c.id)
		showPlan(p, detail.Plan)
	default:
		c.enter(p)
		switch result.GetStatus() {
		case spindlev1.ToolStatus_TOOL_STATUS_COMPLETED:
			c.showFindings(p, result)
			if result.GetMcp() != nil && len(result.GetParts()) > 0 {
				c.showOutput(p, result.GetParts()[0].GetText())
			}
		case spindlev1.ToolStatus_TOOL_STATUS_DECLINED:
			c.showDeclined(p)
		default:
			showFailure(p, result)
		}
	}
}

func (c *call) showOutput(p *page, output string) {
	lines := splitLines(output)
	abridge(p, lines[min(c.shown, len(lines)):], headLines-c.shown, tailLines, func(line string) { outputLine(p, line) })
}

func (c *call) showExit(p *page, command *spindlev1.CommandResult) {
	outcome := span{Green, "✓ exit 0"}
	if command.ExitCode == nil {
		outcome = span{Yellow, fmt.Sprintf("… still running, as session %d", command.GetSessionId())}
	} else if code := command.GetExitCode(); code != 0 {
		outcome = span{Red, fmt.Sprintf("✗ exit %d", code)}
	}
	p.line(span{Plain, indent}, outcome, span{Dim, " · " + wording.Took(c.result)})
}

func showFailure(p *page, result *spindlev1.ToolResult) {
	var lines []string
	for _, part := range result.GetParts() {
		lines = append(lines, splitLines(part.GetText())...)
	}
	mark := "✗ "
	abridge(p, lines, tailLines, 0, func(line string) {
		p.line(span{Plain, indent}, span{Red, mark + clip(line)})
		mark = indent
	})
}

func showPatch(p *page, patch *spindlev1.PatchResult) {
	for _, change := range patch.GetChanges() {
		p.line(span{Cyan, "• "}, span{Bold, describe(change)})
		abridge(p, splitLines(change.GetDiff()), hunkLines, 0, func(line string) {
			p.line(span{Plain, indent}, span{hunkStyle(line), clip(line)})
		})
	}
}

func describe(change *spindlev1.FileChange) string {
	description := wording.Verb(change) + " " + change.GetPath()
	if to := change.GetMovePath(); to != "" {
		description += " to " + to
	}
	return text.OneLine(description)
}

func showPlan(p *page, plan *spindlev1.Plan) {
	p.line(span{Cyan, "• "}, span{Bold, "Plan"})
	if why := text.OneLine(plan.GetExplanation()); why != "" {
		p.line(span{Italic, indent + why})
	}
	for _, step := range plan.GetSteps() {
		box := span{Plain, "[ ] "}
		switch step.GetStatus() {
		case "completed":
			box = span{Dim, "[x] "}
		case "in_progress":
			box = span{Cyan, "[>] "}
		}
		p.line(span{box.style, indent + box.text + text.OneLine(step.GetStep())})
	}
}

func outputLine(p *page, line string) {
	p.line(span{Dim, indent + "│ "}, span{Plain, clip(wording.OutputLine(line))})
}

// abridge shows the first and the last lines, and counts those between.
func abridge(p *page, lines []string, first, last int, show func(string)) {
	// Counting a single line would save nothing.
	if omitted := len(lines) - first - last; omitted > 1 {
		for _, line := range lines[:first] {
			show(line)
		}
		p.line(span{Dim, fmt.Sprintf("%s… %s more lines", indent, wording.Count(int64(omitted)))})
		lines = lines[len(lines)-last:]
	}
	for _, line := range lines {
		show(line)
	}
}

func splitLines(s string) []string {
	lines := slices.Collect(strings.Lines(s))
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], "\r\n")
	}
	return lines
}

func clip(line string) string { return text.Clip(line, maxLineBytes) }
