package instructions

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/text"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	used    = spindlev1.InstructionUse_INSTRUCTION_USE_USED
	cut     = spindlev1.InstructionUse_INSTRUCTION_USE_CUT
	skipped = spindlev1.InstructionUse_INSTRUCTION_USE_SKIPPED
)

// A candidate is a file, and what becomes of it.
type candidate struct {
	*executorv1.ProjectFile
	// text is as much of it as the model is shown.
	text   string
	use    spindlev1.InstructionUse
	reason string
	// expected means that the reason is nothing to warn of.
	expected bool
	// lossy means that it is not valid in its encoding.
	lossy bool
}

func (c *candidate) skip(expected bool, reason string) {
	c.text, c.use, c.reason, c.expected = "", skipped, reason, expected
}

// warning follows the file's name. There is at most one.
func (c *candidate) warning() string {
	switch {
	case c.use == skipped && !c.expected:
		return "was left out: " + c.reason
	case c.use == cut:
		return "was cut: " + c.reason
	case c.use == used && c.lossy:
		return text.NotUTF8
	}
	return ""
}

// choose takes the files in the order of their folders, and a folder's in the order of the names.
// Each folder gives its first file that has any text. If those do not all fit, the outermost are the ones cut.
func choose(files []*executorv1.ProjectFile, names []string, budget int) []*candidate {
	candidates, winners := make([]*candidate, len(files)), map[string]string{}
	for i, file := range files {
		c := &candidate{ProjectFile: file, use: used}
		dir, name := path.Split(file.GetPath())
		c.text, c.lossy = text.FromFile(file.GetData())
		switch c.text = strings.TrimSpace(c.text); {
		case budget == 0:
			c.skip(true, "project_doc_max_bytes is 0")
		case !slices.Contains(names, name):
			c.skip(winners[dir] != "", "its name has the wrong letter case: rename it to "+properName(names, name))
		case winners[dir] != "":
			c.skip(true, winners[dir]+" takes its place")
		case file.GetError() != "":
			c.skip(false, file.GetError())
		case c.text == "" && !c.partlyRead():
			c.skip(true, "it is blank")
		default:
			winners[dir] = name
		}
		candidates[i] = c
	}
	fit(candidates, budget)
	return candidates
}

func (c *candidate) partlyRead() bool { return int64(len(c.GetData())) < c.GetSize() }

func properName(names []string, name string) string {
	return names[max(0, slices.IndexFunc(names, func(proper string) bool { return strings.EqualFold(proper, name) }))]
}

func fit(candidates []*candidate, budget int) {
	reason, left := fmt.Sprintf("the instruction files of a working folder may have %d bytes together, nearest first: shorten one, or raise project_doc_max_bytes", budget), budget
	for _, c := range slices.Backward(candidates) {
		if c.use == skipped {
			continue
		}
		kept := text.Head(c.text, left)
		if left -= len(kept); len(kept) < len(c.text) || c.partlyRead() {
			c.text, c.use, c.reason, left = kept, cut, reason, 0
		}
		if kept == "" {
			c.skip(false, reason)
		}
	}
}
