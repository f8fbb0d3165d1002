package terminal

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	labelWidth = 8
	// gutterWidth is the indent, the label and the bar.
	gutterWidth = len(indent) + labelWidth + 2
)

// A form lays out a question. Nothing in it is cut, and all that a model wrote
// stays to the right of a bar, where it cannot pass for a label or a prompt.
type form struct{ *page }

func (f form) heading(title string) {
	f.write(Plain, "\n")
	f.line(span{Yellow, "? "}, span{Bold, title})
}

// field breaks long lines itself, since the terminal would go on at the margin.
// A dotted bar tells such a break from one in the text.
func (f form) field(label string, style Style, value string) {
	for line := range strings.SplitSeq(value, "\n") {
		bar := "│ "
		for _, row := range wrap(wording.Visible(line), f.look.Width-gutterWidth) {
			f.line(span{Dim, fmt.Sprintf("%s%-*s%s", indent, labelWidth, label, bar)}, span{style, row})
			label, bar = "", "┆ "
		}
	}
}

func (f form) approval(question *spindlev1.Question) {
	f.heading(wording.Asks(question))
	switch kind := question.GetKind().(type) {
	case *spindlev1.Question_Command:
		f.command(kind.Command)
	case *spindlev1.Question_Patch:
		f.patch(kind.Patch)
	case *spindlev1.Question_McpTool:
		f.mcpTool(kind.McpTool)
		f.reason(question)
		return
	}
	f.reason(question)
	grants := wording.Granted(question.GetGrant())
	if len(grants) == 0 {
		grants = []string{"no further access"}
	}
	f.field("grants", Yellow, strings.Join(grants, "\n"))
}

// reason is also what says that a sub-agent asks.
func (f form) reason(question *spindlev1.Question) {
	if reason := strings.TrimSpace(question.GetReason()); reason != "" {
		f.field("reason", Plain, reason)
	}
}

func (f form) command(command *spindlev1.CommandApproval) {
	f.field("command", Bold, command.GetCommand())
	f.field("in", Plain, wording.Name(command.GetCwd()))
	if stdin := command.GetStdin(); stdin != "" {
		f.field("types", Bold, strconv.Quote(stdin))
	}
	if hosts := command.GetBlockedHosts(); len(hosts) > 0 {
		f.field("blocked", Plain, strings.Join(hosts, ", "))
	}
}

func (f form) patch(patch *spindlev1.PatchApproval) {
	for _, change := range patch.GetChanges() {
		f.field(strings.ToLower(wording.Verb(change)), Bold, wording.Name(change.GetPath()))
		if to := change.GetMovePath(); to != "" {
			f.field("to", Bold, wording.Name(to))
		}
		for line := range strings.Lines(change.GetDiff()) {
			f.field("", hunkStyle(line), strings.TrimSuffix(line, "\n"))
		}
	}
}

func (f form) userPrompt(prompt *spindlev1.UserPrompt, number, of int) {
	f.heading(fmt.Sprintf("The agent has a question (%d of %d).", number, of))
	if header := prompt.GetHeader(); header != "" {
		f.field("about", Plain, header)
	}
	f.field("asks", Bold, prompt.GetQuestion())
	for i, option := range prompt.GetOptions() {
		f.field(strconv.Itoa(i+1), Cyan, option.GetLabel())
		if description := option.GetDescription(); description != "" {
			f.field("", Plain, description)
		}
	}
}

// wrap breaks a line before a space if it can, so that the space shows at the start of the next row.
func wrap(line string, columns int) (rows []string) {
	for end := fit(line, columns); end < len(line); end = fit(line, columns) {
		if space := strings.LastIndexByte(line[:end+1], ' '); space > end/2 {
			end = space
		}
		rows, line = append(rows, line[:end]), line[end:]
	}
	return append(rows, line)
}

// fit returns how many bytes fill a row, which has at least one character.
// All but ASCII counts as two columns, since terminals disagree about what is wide.
func fit(line string, columns int) int {
	for i, r := range line {
		if columns--; r > unicode.MaxASCII {
			columns--
		}
		if columns < 0 && i > 0 {
			return i
		}
	}
	return len(line)
}
