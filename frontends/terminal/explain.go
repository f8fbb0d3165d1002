package terminal

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spindle/spindle/internal/enum"
	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	maxValueBytes = 48
	// maxListedSkills keeps a large catalog from burying the files that matter.
	maxListedSkills = 10
	maxFindings     = 10
)

// Explain writes a step's explanation for a person. If they looked for a text, what was found comes last.
func Explain(out io.Writer, look Look, e *spindlev1.Explanation, sought string) error {
	r := report{look: look}
	r.heading(fmt.Sprintf("Step %d: %s from %s", e.GetStep(), e.GetModel().GetModel(), e.GetModel().GetProvider()))
	about := fmt.Sprintf("step %d of turn %s, attempt %d", e.GetStepInTurn(), e.GetTurnId(), e.GetAttempt())
	if e.GetCompaction() != 0 {
		about += ", asking for a summary (" + enum.Words(e.GetCompaction()) + ")"
	}
	r.table([]string{about})
	r.settings(e.GetConfiguration().GetSources())
	r.files(e.GetConfiguration().GetInstructions())
	r.prompt(e)
	r.heading("Cached prefix")
	r.table([]string{wording.Cache(e)})
	if sought != "" {
		r.findings(e, sought)
	}
	_, err := r.page.WriteTo(out)
	return err
}

type report struct {
	look Look
	page bytes.Buffer
}

func (r *report) heading(title string) {
	if r.page.Len() > 0 {
		r.page.WriteByte('\n')
	}
	r.page.WriteString(r.look.Paint(Bold, text.OneLine(title)) + "\n")
}

func (r *report) table(rows ...[]string) {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = Harmless(text.OneLine(cell))
		}
		_, _ = io.WriteString(columns, "  "+strings.Join(row, "\t")+"\n") // It writes to memory.
	}
	_ = columns.Flush()
	for line := range strings.Lines(aligned.String()) {
		r.page.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
}

func (r *report) settings(sources []*spindlev1.SettingSource) {
	r.heading("Settings")
	var rows [][]string
	for _, source := range sources {
		if source.GetLayer() == spindlev1.Layer_LAYER_DEFAULT && source.GetSetAside() != "" {
			continue // That a default gave way is no news.
		}
		value, from := text.Clip(source.GetValue(), maxValueBytes), strings.TrimSpace(enum.Words(source.GetLayer())+" "+source.GetOrigin())
		if source.GetSetAside() != "" {
			from += ", not used: " + source.GetSetAside()
		}
		rows = append(rows, []string{source.GetField(), value, from})
	}
	r.table(rows...)
}

func (r *report) files(files []*spindlev1.InstructionSource) {
	r.heading("Instruction files")
	var rows [][]string
	skills := 0
	for _, file := range files {
		if file.GetKind() == "skill" && file.GetUse() == spindlev1.InstructionUse_INSTRUCTION_USE_USED {
			if skills++; skills > maxListedSkills {
				continue
			}
		}
		rows = append(rows, fileRow(file))
	}
	if skills > maxListedSkills {
		rows = append(rows, []string{"used", fmt.Sprintf("%d more skills", skills-maxListedSkills)})
	} else if len(files) == 0 {
		rows = append(rows, []string{"none was found"})
	}
	r.table(rows...)
}

func fileRow(file *spindlev1.InstructionSource) []string {
	size := fmt.Sprintf("%d bytes", file.GetSize())
	if file.GetUse() == spindlev1.InstructionUse_INSTRUCTION_USE_CUT {
		size = fmt.Sprintf("%d of %s", file.GetUsedBytes(), size)
	}
	return []string{enum.Words(file.GetUse()), file.GetPath(), size, file.GetReason()}
}

func (r *report) prompt(e *spindlev1.Explanation) {
	groups, total := wording.PromptGroups(e.GetParts()), wording.PromptTokens(e)
	if e.GetUsage().GetInputTokens() > 0 {
		r.heading(fmt.Sprintf("Prompt: %d tokens, %d of them cached (the shares are estimates)", total, e.GetUsage().GetCachedInputTokens()))
	} else {
		r.heading(fmt.Sprintf("Prompt: about %d tokens", total))
	}
	rows := make([][]string, len(groups))
	for i, g := range groups {
		if rows[i] = []string{g.Name, fmt.Sprint(g.Tokens)}; g.Parts > 1 {
			rows[i] = append(rows[i], fmt.Sprintf("in %d parts", g.Parts))
		}
	}
	r.table(rows...)
}

func (r *report) findings(e *spindlev1.Explanation, sought string) {
	var rows [][]string
	var after int64
	for i, part := range slices.Backward(e.GetParts()) {
		if part.GetFound() && len(rows) < maxFindings {
			rows = append(rows, []string{fmt.Sprintf("part %d", i+1), part.GetKind(), part.GetLabel(), fmt.Sprintf("%d tokens from the end", after), replacement(e.GetParts()[i:])})
		}
		after += part.GetTokens()
	}
	if len(rows) > 0 {
		r.heading(fmt.Sprintf("The model was shown %q", sought))
		r.table(rows...)
		return
	}
	r.heading(fmt.Sprintf("The model was not shown %q", sought))
	for _, file := range e.GetConfiguration().GetInstructions() {
		if file.GetUse() != spindlev1.InstructionUse_INSTRUCTION_USE_USED {
			rows = append(rows, fileRow(file))
		}
	}
	if slices.ContainsFunc(e.GetParts(), func(part *spindlev1.PromptPart) bool { return part.GetKind() == "summary" }) {
		r.table([]string{"If it was said in the conversation, a compaction may have dropped it. AGENTS.md survives those."})
	}
	if len(rows) > 0 {
		r.table([]string{"It may be in a file that was cut or skipped:"})
		r.table(rows...)
	} else {
		r.table([]string{"No file was cut or skipped. Only the files from the project's root down to the working folder are read, once in each turn."})
	}
}

// replacement says so if the first of some parts is context that a later one has taken the place of.
func replacement(parts []*spindlev1.PromptPart) string {
	replaces := func(later *spindlev1.PromptPart) bool {
		return later.GetKind() == "context" && later.GetLabel() == parts[0].GetLabel()
	}
	if parts[0].GetKind() == "context" && parts[0].GetLabel() != "skill" && slices.ContainsFunc(parts[1:], replaces) {
		return "replaced by a later one"
	}
	return ""
}
