package scripted

import (
	"strings"

	"github.com/tidwall/gjson"
)

// An Item is one entry of a request's input, in the terms of the Responses API.
type Item struct {
	// Type is "message", "reasoning", "function_call", "function_call_output",
	// "custom_tool_call", "custom_tool_call_output" or "compaction".
	Type  string
	Role  string
	Phase string
	// Text is that of a message, an output, a reasoning summary or a compaction. Line breaks join its parts.
	Text string
	// Images has the URLs of a message's or an output's images.
	Images []string

	CallID string
	// Where the format has no namespaces, Name is the flat one.
	Namespace, Name string
	// Arguments is a function's JSON or a custom tool's free text.
	Arguments string

	// Encrypted is the encrypted content or the signature of reasoning.
	Encrypted string
	// Raw is the item's JSON, as it was sent but for a cache breakpoint.
	Raw string

	texts []string
	// signed is the text that Encrypted covers.
	signed string
}

// IsCall reports whether the item is a tool call of either kind.
func (i Item) IsCall() bool { return i.Type == "function_call" || i.Type == "custom_tool_call" }

// IsOutput reports whether the item answers a tool call of either kind.
func (i Item) IsOutput() bool {
	return i.Type == "function_call_output" || i.Type == "custom_tool_call_output"
}

func (i Item) fromModel() bool { return i.IsCall() || i.Type == "reasoning" || i.Role == "assistant" }

// addParts takes a string, a part or a list of parts, in any format.
func (i *Item) addParts(parts gjson.Result) {
	for _, part := range parts.Array() {
		switch kind := part.Get("type").Str; {
		case part.Type == gjson.String:
			i.texts = append(i.texts, part.Str)
		case kind == "input_image":
			i.Images = append(i.Images, part.Get("image_url").Str)
		case kind == "image_url":
			i.Images = append(i.Images, part.Get("image_url.url").Str)
		case kind == "image":
			i.Images = append(i.Images, "data:"+part.Get("source.media_type").Str+";base64,"+part.Get("source.data").Str)
		default:
			i.texts = append(i.texts, part.Get("text").Str)
		}
	}
	i.Text = strings.Join(i.texts, "\n")
}
