package scripted

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// What a harness writes on an API that has no place for a developer's message or, with tools, for a schema.
var (
	developerMessage = regexp.MustCompile(`(?s)^<developer_message>\n(.*)\n</developer_message>$`)
	schemaInWords    = regexp.MustCompile(`(?s)\n\n# Output schema\n\n[^\n]*:\n(.*)$`)
)

// A prompt is a request's body, in the same terms whatever its format.
type prompt struct {
	fields map[string]gjson.Result
	lite   bool

	instructions, schema string
	tools                []Tool
	input                []Item
	compacts             bool
	// refusal is the first fault that is particular to the format.
	refusal *Refusal
}

func readPrompt(r *Request) *prompt {
	p := &prompt{fields: gjson.ParseBytes(r.Body).Map()}
	switch r.Format {
	case Chat:
		p.readChat()
	case Messages:
		p.readMessages(r.Header)
	default:
		p.lite = r.Format == ResponsesLite || p.fields["client_metadata"].Get("ws_request_header_x_openai_internal_codex_responses_lite").Str == "true"
		p.readResponses()
	}
	return p
}

func (p *prompt) refuse(format string, args ...any) {
	p.refusal = cmp.Or(p.refusal, invalid("invalid_value", format, args...))
}

func (p *prompt) onlyFields(known string) {
	for name := range p.fields {
		if !slices.Contains(strings.Fields(known), name) {
			p.refuse("%s: Extra inputs are not permitted", name)
		}
	}
}

func (p *prompt) wantUserLast(last string) {
	if last == "assistant" {
		p.refuse("The conversation must end with a user's message or a tool's output.")
	}
}

func (p *prompt) addTool(kind string, tool gjson.Result, schemaField string) {
	p.tools = append(p.tools, Tool{
		Type: kind, Name: tool.Get("name").Str, Description: tool.Get("description").Str,
		Parameters: tool.Get(schemaField).Raw, Grammar: tool.Get("format.definition").Str,
	})
}

func (p *prompt) readSystem(content gjson.Result) {
	var system Item
	system.addParts(content)
	p.instructions = system.Text
	if at := schemaInWords.FindStringSubmatchIndex(system.Text); at != nil {
		p.instructions, p.schema = system.Text[:at[0]], cmp.Or(p.schema, system.Text[at[2]:])
	}
}

// addUserPart takes merged messages apart again: a text starts one, and an image goes
// to the item at owner, if there is one. It returns the owner of the next image.
func (p *prompt) addUserPart(part gjson.Result, owner int) int {
	item := Item{Type: "message", Role: "user", Raw: withoutBreakpoint(part.Raw)}
	item.addParts(part)
	if len(item.Images) > 0 && owner >= 0 {
		p.input[owner].Images = append(p.input[owner].Images, item.Images...)
		return owner
	}
	if match := developerMessage.FindStringSubmatch(item.Text); match != nil {
		if item.Role, item.Text = "developer", match[1]; item.Text == "Continue." {
			return -1
		}
	}
	p.input = append(p.input, item)
	return len(p.input) - 1
}

// addThought takes a block whose signature covers its text.
func (p *prompt) addThought(block gjson.Result, textField string) {
	text := block.Get(textField).Str
	p.input = append(p.input, Item{Type: "reasoning", Text: text, signed: text, Encrypted: cmp.Or(block.Get("signature").Str, block.Get("data").Str), Raw: block.Raw})
}
