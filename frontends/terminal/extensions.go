package terminal

import (
	"strings"

	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// showFindings lists a search's pages, or says where a picture is.
func (c *call) showFindings(p *page, result *spindlev1.ToolResult) {
	var lines []string
	for _, source := range result.GetWebSearch().GetSources() {
		lines = append(lines, text.OneLine(source.GetUrl()+" "+source.GetTitle()))
	}
	if made := result.GetGeneratedImage(); made.GetPath() != "" {
		lines = []string{"saved as " + made.GetPath()}
	} else if made != nil {
		lines = []string{"not saved in a workspace: it is the thread's blob " + made.GetImage().GetSha256()}
	}
	c.showOutput(p, strings.Join(lines, "\n"))
}

// reviewed shows a review's start. Its verdict comes with the answer to its question.
func (t *Transcript) reviewed(review *spindlev1.ApprovalReview) {
	if call := t.call(review.GetQuestion().GetCallId()); call != nil && review.GetEndTime() == nil {
		call.verdicts = append(call.verdicts, span{Dim, "… Guardian is reviewing this"})
		t.showCalls()
	}
}
