package explain

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/toolname"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/model"
	"github.com/spindle/spindle/services/orchestrator/internal/prompt"
)

const labelBytes = 80

// enclosed finds the marker that a text ends in, as all that Spindle says in its own voice does.
var enclosed = regexp.MustCompile(`\n</([\w ]+)>$`)

// A part is a piece of a request, with all its text.
type part struct {
	kind, label, text string
	tokens            int64
}

func partsOf(request model.Request) []part {
	instructions := request.Setup.GetModel().GetInstructions()
	parts := []part{{"instructions", "base instructions", instructions, prompt.TextTokens(len(instructions))}}
	for _, tool := range request.Setup.GetTools() {
		parts = append(parts, part{"tool", toolname.Of(tool), tool.GetDescription() + string(tool.GetParameters()) + tool.GetGrammar(), prompt.TextTokens(proto.Size(tool))})
	}
	for _, item := range request.Prompt.Items {
		parts = append(parts, partsOfItem(prompt.Fit(item, request.Setup.GetModel().GetToolOutputTokens()))...)
	}
	return parts
}

func partsOfItem(item *samplerv1.Item) (parts []part) {
	switch kind := item.GetKind().(type) {
	case *samplerv1.Item_Reasoning:
		said := strings.Join(kind.Reasoning.GetSummary(), "\n")
		return []part{{"reasoning", start(said), said, prompt.Tokens(item)}}
	case *samplerv1.Item_ToolCall:
		return []part{{"call", toolname.Of(kind.ToolCall), kind.ToolCall.GetArguments(), prompt.Tokens(item)}}
	case *samplerv1.Item_Compaction:
		return []part{{"summary", "the provider's own", "", prompt.Tokens(item)}}
	}
	for _, content := range prompt.Content(item) {
		p := part{"user", start(content.GetText()), content.GetText(), prompt.ContentTokens(content)}
		switch marker := enclosed.FindStringSubmatch(text.Tail(p.text, labelBytes)); {
		case item.GetToolOutput() != nil:
			p.kind = "output"
		case item.GetMessage().GetRole() == spindlev1.Role_ROLE_ASSISTANT:
			p.kind = "assistant"
		case marker != nil && marker[1] == prompt.SummaryMarker:
			p.kind, p.label = "summary", marker[1]
		case marker != nil:
			p.kind, p.label = "context", marker[1]
		}
		if image := content.GetImage(); image != nil {
			p.label, p.text = "an image", image.GetSha256()
		}
		parts = append(parts, p)
	}
	return parts
}

func start(s string) string { return text.Head(text.OneLine(text.Head(s, 4*labelBytes)), labelBytes) }

func plain(s string) string { return strings.ToLower(text.OneLine(s)) }

// describe scales the estimates so that they add up to the provider's figure, if it gave one.
func describe(parts []part, find string, reported int64) []*spindlev1.PromptPart {
	var estimated, soFar, shared int64
	for _, p := range parts {
		estimated += p.tokens
	}
	if reported == 0 {
		reported = estimated
	}
	described, find := make([]*spindlev1.PromptPart, len(parts)), plain(find)
	for i, p := range parts {
		soFar += p.tokens
		through := soFar * reported / max(estimated, 1)
		described[i] = &spindlev1.PromptPart{Kind: p.kind, Label: p.label, Tokens: through - shared, Found: find != "" && strings.Contains(plain(p.text), find)}
		shared = through
	}
	return described
}

// cacheBreak returns nil if a step's request extends the one before it.
func cacheBreak(before, now *step, parts []part, described []*spindlev1.PromptPart) *spindlev1.CacheBreak {
	if !proto.Equal(before.state.Model, now.state.Model) {
		return &spindlev1.CacheBreak{Reason: fmt.Sprintf("the step before used %s of %s", before.state.Model.GetModel(), before.state.Model.GetProvider())}
	}
	if !bytes.Equal(before.request.OutputSchema, now.request.OutputSchema) || before.request.Setup.GetReasoningEffort() != now.request.Setup.GetReasoningEffort() {
		return &spindlev1.CacheBreak{Reason: "the output schema or the reasoning effort changed, which providers count as part of the prefix"}
	}
	broken, earlier := &spindlev1.CacheBreak{}, partsOf(before.request)
	for ; int(broken.GetPart()) < len(earlier); broken.Part++ {
		if i := broken.GetPart(); int(i) >= len(parts) || parts[i] != earlier[i] {
			broken.Reason = breakReason(before, now, earlier[i], parts[min(int(i), len(parts)-1)])
			return broken
		}
		broken.TokensBefore += described[broken.GetPart()].GetTokens()
	}
	return nil
}

func breakReason(before, now *step, was, is part) string {
	switch {
	case now.started.GetCompaction() != 0:
		return "this step asked for a summary, with a request of its own"
	case before.state.Window != now.state.Window:
		return "the history was compacted"
	case before.started.GetCompaction() != 0:
		return "the step before asked for a summary, with a request of its own"
	case was.kind == "instructions":
		return "the base instructions changed"
	case was.kind == "tool" || is.kind == "tool":
		return "the tools changed"
	case before.state.Prompt().Revision != now.state.Prompt().Revision:
		return "the provider had refused a part of the history, which was left out"
	default:
		return "the limit on a tool's output changed"
	}
}
