package prompt

import (
	"google.golang.org/protobuf/proto"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
)

// No tokenizer makes more than one token of a byte. These are the most that providers add to the text.
const (
	mostForRequest = 1024
	mostForItem    = 32
	mostForImage   = 25_000
)

// A bound is the most tokens that a prompt's items can have.
type bound struct {
	all int64
	// counted is the provider's figure for an earlier request and its response. That one had this setup, and covered so much of all.
	counted, covered int64
	setup            string
}

// MostTokens returns a figure that a provider's count of the prompt's input cannot exceed. It takes the
// setup's name, its size, and the size of whatever else the model is shown.
func (p Prompt) MostTokens(setupSHA256 string, setupBytes, otherBytes int) int64 {
	known := int64(setupBytes)
	if b := p.bound; b.counted > 0 && b.setup == setupSHA256 {
		known = min(known, b.counted-b.covered)
	}
	return mostForRequest + known + p.bound.all + int64(otherBytes)
}

// boundBy takes a provider's count of the newest step, unless it is so low that the server seems to leave out what it had cached.
func (p *Projection) boundBy(m measurement) {
	if m.tokens >= m.estimate/2 {
		p.bound.counted, p.bound.covered, p.bound.setup = m.tokens, p.asked.all, p.asked.setup
	}
}

func mostTokens(items ...*samplerv1.Item) (tokens int64) {
	for _, item := range items {
		tokens += mostForItem + int64(proto.Size(item)) + escapes(item.GetToolCall().GetArguments())
		for _, content := range Content(item) {
			if tokens += escapes(content.GetText()); content.GetImage() != nil {
				tokens += mostForImage
			}
		}
	}
	return tokens
}

// escapes returns the bytes that a text gains if a chat template shows it as JSON.
func escapes(text string) (gained int64) {
	for i := range len(text) {
		switch c := text[i]; {
		case c == '"', c == '\\', c == '\n', c == '\r', c == '\t':
			gained++
		case c < ' ':
			gained += int64(len(`\u0000`)) - 1
		}
	}
	return gained
}
