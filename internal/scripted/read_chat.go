package scripted

import (
	"regexp"
	"slices"

	"github.com/tidwall/gjson"
)

const (
	// maxChatIDBytes is OpenAI's limit on a call's id.
	maxChatIDBytes = 40
	// bridge is what a harness says in the model's name, so that the user may speak after a tool.
	bridge = "(Tool results received.)"
)

// toolImages labels images that a tool's message could not hold.
var toolImages = regexp.MustCompile(`^<tool_images call_id="(.*)"/>$`)

// readChat refuses what OpenAI does, and what the strictest chat templates do.
func (p *prompt) readChat() {
	p.onlyFields("model stream stream_options messages tools tool_choice parallel_tool_calls max_tokens max_completion_tokens reasoning_effort response_format cache_control")
	for _, tool := range p.fields["tools"].Array() {
		if tool.Get("type").Str != "function" {
			p.refuse("Every tool must be a function.")
		}
		p.addTool("function", tool.Get("function"), "parameters")
	}
	p.schema = p.fields["response_format"].Get("json_schema.schema").Raw
	if p.fields["tool_choice"].Exists() && len(p.tools) == 0 {
		p.refuse("'tool_choice' is only allowed when 'tools' are specified.")
	}
	p.readChatMessages()
}

func (p *prompt) readChatMessages() {
	last := ""
	for i, message := range p.fields["messages"].Array() {
		role := message.Get("role").Str
		switch {
		case role == "system" && i == 0:
			p.readSystem(message.Get("content"))
			continue
		case role == "user" && last == "tool":
			p.refuse("Unexpected role 'user' after role 'tool'")
		case role == "assistant" && last == "tool" && message.Get("content").Str == bridge && !message.Get("tool_calls").Exists():
		case role == "user" && last != role:
			p.readChatUser(message.Get("content"))
		case role == "assistant" && last != role && last != "":
			p.readChatReply(message)
		case role == "tool" && message.Get("content").Type == gjson.String:
			p.input = append(p.input, Item{Type: "function_call_output", CallID: message.Get("tool_call_id").Str, Text: message.Get("content").Str, Raw: message.Raw})
		default:
			p.refuse("Invalid 'messages[%d]': after one system message, roles must alternate from the user's, and a tool's content must be a string.", i)
		}
		last = role
	}
	p.wantUserLast(last)
}

func (p *prompt) readChatUser(content gjson.Result) {
	owner := -1
	for _, part := range content.Array() {
		if label := toolImages.FindStringSubmatch(part.Get("text").Str); label != nil {
			owner = slices.IndexFunc(p.input, func(item Item) bool { return item.IsOutput() && item.CallID == label[1] })
		} else {
			owner = p.addUserPart(part, owner)
		}
	}
	if len(content.Array()) == 0 {
		p.refuse("A user's message has no content.")
	}
}

func (p *prompt) readChatReply(message gjson.Result) {
	for _, detail := range message.Get("reasoning_details").Array() {
		p.addThought(detail, "text")
	}
	calls := message.Get("tool_calls").Array()
	if content := message.Get("content"); content.Type != gjson.Null || len(calls) == 0 {
		item := Item{Type: "message", Role: "assistant", Raw: content.Raw}
		item.addParts(content)
		p.input = append(p.input, item)
	}
	for _, call := range calls {
		if len(call.Get("id").Str) > maxChatIDBytes {
			p.refuse("A tool call's id is longer than %d characters.", maxChatIDBytes)
		}
		p.input = append(p.input, Item{
			Type: "function_call", CallID: call.Get("id").Str, Name: call.Get("function.name").Str, Arguments: call.Get("function.arguments").Str, Raw: call.Raw,
		})
	}
}
