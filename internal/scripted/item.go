package scripted

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
)

// An Item is one entry of a request's input.
type Item struct {
	// Type is "message", "reasoning", "function_call", "function_call_output",
	// "custom_tool_call" or "custom_tool_call_output".
	Type  string
	Role  string
	Phase string
	// Text is that of a message, an output or a reasoning summary. Line breaks join its parts.
	Text string
	// Images has the URLs of a message's or an output's images.
	Images []string

	CallID string
	Name   string
	// Arguments is a function's JSON or a custom tool's free text.
	Arguments string

	// Encrypted is a reasoning item's encrypted content.
	Encrypted string
	// Raw is the item's JSON, exactly as it was sent.
	Raw string

	texts []string
}

// IsCall reports whether the item is a tool call of either kind.
func (i Item) IsCall() bool { return i.Type == "function_call" || i.Type == "custom_tool_call" }

// IsOutput reports whether the item answers a tool call of either kind.
func (i Item) IsOutput() bool {
	return i.Type == "function_call_output" || i.Type == "custom_tool_call_output"
}

func (i Item) fromModel() bool { return i.IsCall() || i.Type == "reasoning" || i.Role == "assistant" }

func parseItem(raw gjson.Result) Item {
	if raw.Type == gjson.String {
		return Item{Type: "message", Role: "user", Text: raw.Str, Raw: raw.Raw, texts: []string{raw.Str}}
	}
	fields := raw.Map()
	item := Item{
		Type:      cmp.Or(fields["type"].Str, "message"),
		Role:      fields["role"].Str,
		Phase:     fields["phase"].Str,
		CallID:    fields["call_id"].Str,
		Name:      fields["name"].Str,
		Arguments: cmp.Or(fields["arguments"].Str, fields["input"].Str),
		Encrypted: fields["encrypted_content"].Str,
		Raw:       raw.Raw,
	}
	for _, name := range []string{"summary", "content", "output"} {
		for _, part := range fields[name].Array() {
			item.addPart(part)
		}
	}
	item.Text = strings.Join(item.texts, "\n")
	return item
}

func (i *Item) addPart(part gjson.Result) {
	switch {
	case part.Type == gjson.String:
		i.texts = append(i.texts, part.Str)
	case part.Get("type").Str == "input_image":
		i.Images = append(i.Images, part.Get("image_url").Str)
	default:
		i.texts = append(i.texts, part.Get("text").Str)
	}
}
