package prompt

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/text"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
)

// BytesPerToken is the rule of thumb for text that no provider has counted yet.
const BytesPerToken = 4

const (
	// itemTokens is about what an item's role and framing cost.
	itemTokens  = 4
	imageTokens = 1850
	// outputSlack leaves a tool's own report, which it has cut to the model's limit already, as it is.
	outputSlack = 1024
)

// TextTokens estimates a text of some bytes.
func TextTokens(bytes int) int64 { return int64(bytes+BytesPerToken-1) / BytesPerToken }

// Truncate keeps about maxBytes of a text's start and end.
func Truncate(whole string, maxBytes int) string {
	if len(whole) <= maxBytes {
		return whole
	}
	return Truncated(text.Head(whole, maxBytes/2), len(whole)-maxBytes, text.Tail(whole, maxBytes/2))
}

// Truncated joins the ends of a text, with the words for a missing middle that models are trained on.
func Truncated(head string, omittedBytes int, tail string) string {
	return fmt.Sprintf("%s…%d tokens truncated…%s", head, TextTokens(omittedBytes), tail)
}

// ContentTokens estimates a piece of a message or an output.
func ContentTokens(content *samplerv1.Content) int64 {
	if content.GetImage() != nil {
		return imageTokens
	}
	return TextTokens(len(content.GetText()))
}

// Tokens estimates items.
func Tokens(items ...*samplerv1.Item) (tokens int64) {
	for _, item := range items {
		tokens += itemTokens
		switch item.GetKind().(type) {
		case *samplerv1.Item_Message, *samplerv1.Item_ToolOutput:
			for _, content := range Content(item) {
				tokens += ContentTokens(content)
			}
		default:
			tokens += TextTokens(proto.Size(item))
		}
	}
	return tokens
}

// A measurement is a provider's figure for the whole context, and the estimate of its items then.
type measurement struct{ tokens, estimate int64 }

// ContextUse returns the provider's last figure plus an estimate of what came
// after it. Without a figure all is estimated, on top of the instructions and tools.
func (p *Projection) ContextUse(setupTokens int64) int64 {
	if p.measured.tokens == 0 {
		return setupTokens + p.estimate
	}
	return p.measured.tokens + p.estimate - p.measured.estimate
}

// Compactable reports whether the history has anything that a compaction would not put back.
func (p *Projection) Compactable() bool { return p.grown }

// Fit returns an item with a tool's output cut to what a model should be shown, as after a switch from one that takes more.
func Fit(item *samplerv1.Item, outputTokens int64) *samplerv1.Item {
	budget, size := int(outputTokens)*BytesPerToken*6/5+outputSlack, 0
	for _, content := range item.GetToolOutput().GetContent() {
		size += len(content.GetText())
	}
	if outputTokens == 0 || size <= budget {
		return item
	}
	item = proto.CloneOf(item)
	for _, content := range item.GetToolOutput().GetContent() {
		if whole := content.GetText(); whole != "" {
			content.Kind = &samplerv1.Content_Text{Text: abridge(whole, int(int64(budget)*int64(len(whole))/int64(size)))}
		}
	}
	return item
}

// FittedTokens estimates the prompt as a model sees it that is shown so much of each output.
func (p Prompt) FittedTokens(outputTokens int64) (tokens int64) {
	for _, item := range p.Items {
		tokens += Tokens(Fit(item, outputTokens))
	}
	return tokens
}
