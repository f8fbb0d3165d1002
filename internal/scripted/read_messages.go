package scripted

import (
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	maxBreakpoints    = 4
	minThinkingTokens = 1024
	// breakpoint moves with each request, and is no part of an item.
	breakpoint = `,"cache_control":{"type":"ephemeral"}`
)

func (p *prompt) readMessages(header http.Header) {
	p.checkMessagesSettings(header)
	for _, tool := range p.fields["tools"].Array() {
		if tool.Get("type").Str != "web_search_20250305" { // That is the provider's own.
			p.addTool("function", tool, "input_schema")
		}
	}
	p.schema = p.fields["output_config"].Get("format.schema").Raw
	p.readSystem(p.fields["system"])
	last, breakpoints := "assistant", len(p.fields["system"].Get("#.cache_control").Array())
	for i, message := range p.fields["messages"].Array() {
		role, blocks := message.Get("role").Str, message.Get("content").Array()
		if role == last || role != "user" && role != "assistant" || len(blocks) == 0 {
			p.refuse("messages.%d: roles must alternate from the user's, and content must not be empty.", i)
		}
		owner := -1
		for _, block := range blocks {
			if block.Get("cache_control").Exists() {
				breakpoints++
			}
			if role == "user" {
				owner = p.readUserBlock(block, owner)
			} else {
				p.readReplyBlock(block)
			}
		}
		last = role
	}
	if p.wantUserLast(last); breakpoints > maxBreakpoints {
		p.refuse("A maximum of %d blocks with cache_control may be provided.", maxBreakpoints)
	}
}

func (p *prompt) checkMessagesSettings(header http.Header) {
	p.onlyFields("model stream max_tokens messages system tools tool_choice thinking output_config metadata cache_control")
	limit, budget := p.fields["max_tokens"].Int(), p.fields["thinking"].Get("budget_tokens").Int()
	switch schema := p.fields["output_config"].Get("format.schema"); {
	case header.Get("Anthropic-Version") == "":
		p.refuse("anthropic-version: header is required")
	case p.fields["tool_choice"].Get("type").Str == "none" && len(p.fields["tool_choice"].Map()) > 1:
		p.refuse("tool_choice.none: Extra inputs are not permitted")
	case limit <= 0:
		p.refuse("max_tokens: Field required")
	case p.fields["thinking"].Get("type").Str == "enabled" && (budget < minThinkingTokens || budget >= limit):
		p.refuse("thinking.budget_tokens must be at least %d, and less than max_tokens.", minThinkingTokens)
	case schema.Exists() && schema.Get("additionalProperties").Type != gjson.False:
		p.refuse("output_config.format.schema: for an object, additionalProperties must be false.")
	}
}

func (p *prompt) readUserBlock(block gjson.Result, owner int) int {
	if block.Get("type").Str != "tool_result" {
		return p.addUserPart(block, owner)
	}
	item := Item{Type: "function_call_output", CallID: block.Get("tool_use_id").Str, Raw: withoutBreakpoint(block.Raw)}
	if item.addParts(block.Get("content")); block.Get("content").IsArray() && slices.ContainsFunc(item.texts, isBlank) {
		p.refuse("Text content blocks must contain non-whitespace text.")
	}
	p.input = append(p.input, item)
	return -1
}

func (p *prompt) readReplyBlock(block gjson.Result) {
	switch kind := block.Get("type").Str; kind {
	case "thinking", "redacted_thinking":
		if p.addThought(block, "thinking"); block.Get("cache_control").Exists() {
			p.refuse("cache_control cannot be set on reasoning.")
		}
	case "tool_use":
		p.input = append(p.input, Item{Type: "function_call", CallID: block.Get("id").Str, Name: block.Get("name").Str, Arguments: block.Get("input").Raw, Raw: block.Raw})
	default:
		item := Item{Type: "message", Role: "assistant", Raw: block.Raw}
		item.addParts(block)
		p.input = append(p.input, item)
	}
}

func withoutBreakpoint(block string) string {
	if start, found := strings.CutSuffix(block, breakpoint+"}"); found {
		return start + "}"
	}
	return block
}
