package terminal

import (
	"strings"

	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// reach says how long an approval lasts, if that is longer than its call.
var reach = map[spindlev1.Decision]string{
	spindlev1.Decision_DECISION_ACCEPT_FOR_THREAD: ", for the rest of the thread",
	spindlev1.Decision_DECISION_ACCEPT_PREFIX:     ", with its prefix for the rest of the thread",
}

// decide notes the answer to the call's question. For a call that runs again, the output starts over.
func (c *call) decide(answer *spindlev1.Answer) {
	accepted, rerun := span{Green, "✓ approved"}, c.question.GetCommand().GetRerun()
	switch decision := answer.GetDecision(); {
	case decision == spindlev1.Decision_DECISION_WITHDRAWN, c.question.GetClientTool() != nil:
	case decision == spindlev1.Decision_DECISION_EXPIRED:
		c.verdicts = append(c.verdicts, span{c.refusal().style, "✗ nobody answered in time"})
	case decision == spindlev1.Decision_DECISION_DECLINE || decision == spindlev1.Decision_DECISION_CANCEL:
		c.verdicts = append(c.verdicts, c.attributed(c.refusal(), answer))
	case c.question.GetMcpElicitation() != nil:
		c.verdicts = append(c.verdicts, span{Green, "✓ answered"})
	case c.question.GetUserInput() != nil:
		for _, reply := range answer.GetReplies() {
			c.verdicts = append(c.verdicts, span{Green, clip(text.OneLine("✓ " + reply.GetPromptId() + ": " + strings.Join(reply.GetValues(), ", ")))})
		}
	default:
		if rerun {
			accepted.text = "↻ approved to run again"
			c.heard.Reset()
			c.shown = 0
		}
		accepted.text += reach[decision]
		c.verdicts = append(c.verdicts, c.attributed(accepted, answer))
	}
}

// attributed adds who decided, if no person did, and why.
func (c *call) attributed(verdict span, answer *spindlev1.Answer) span {
	if by := c.question.GetDecidedBy(); by != "" {
		verdict.text += " by " + by
	}
	if why := answer.GetReason(); why != "" {
		verdict.text = clip(verdict.text + ": " + text.OneLine(why))
	}
	return verdict
}

func (c *call) refusal() span {
	var changes []string
	for _, change := range c.question.GetPatch().GetChanges() {
		changes = append(changes, describe(change))
	}
	switch {
	case len(changes) > 0:
		c.title = strings.Join(changes, ", ")
	case c.question.GetCommand().GetRerun():
		return span{Yellow, clip("✗ declined to run again (" + strings.Join(wording.Granted(c.question.GetGrant()), ", ") + ")")}
	}
	return span{Yellow, "✗ declined"}
}

// showDeclined gives the policy's reason. A person's refusal is on the page already.
func (c *call) showDeclined(p *page) {
	if c.question == nil {
		showFailure(p, c.result.GetToolResult())
	}
}
