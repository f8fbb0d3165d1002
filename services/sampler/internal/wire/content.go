package wire

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Continue is said to a model whose own message ends the prompt, on an API that wants the user to speak last.
const Continue = "<developer_message>\nContinue.\n</developer_message>"

// Text returns content that is just text.
func Text(text string) *samplerv1.Content {
	return &samplerv1.Content{Kind: &samplerv1.Content_Text{Text: text}}
}

// Message returns a message that is just text.
func Message(role spindlev1.Role, text string) *samplerv1.Item {
	return &samplerv1.Item{Kind: &samplerv1.Item_Message{Message: &samplerv1.Message{Role: role, Content: []*samplerv1.Content{Text(text)}}}}
}

// Reasoning returns a reasoning item.
func Reasoning(reasoning *spindlev1.Reasoning) *samplerv1.Item {
	return &samplerv1.Item{Kind: &samplerv1.Item_Reasoning{Reasoning: reasoning}}
}

// Call returns a call of a function.
func Call(id, name, arguments string) *samplerv1.Item {
	return &samplerv1.Item{Kind: &samplerv1.Item_ToolCall{ToolCall: &samplerv1.ToolCall{CallId: id, Name: name, Arguments: arguments}}}
}

// Split returns content's text, with line breaks between its parts, and its images.
func Split(content []*samplerv1.Content) (text string, images []*spindlev1.Attachment) {
	var texts []string
	for _, piece := range content {
		if image := piece.GetImage(); image != nil {
			images = append(images, image)
		} else if strings.TrimSpace(piece.GetText()) != "" {
			texts = append(texts, piece.GetText())
		}
	}
	return strings.Join(texts, "\n"), images
}

// Blocks returns content with neighbouring texts joined, and none that is blank.
// For an API that has no developer's role, it marks what a developer says.
func Blocks(role spindlev1.Role, content []*samplerv1.Content) (blocks []*samplerv1.Content) {
	for len(content) > 0 {
		end := slices.IndexFunc(content, func(piece *samplerv1.Content) bool { return piece.GetImage() != nil })
		if end == 0 {
			blocks, content = append(blocks, content[0]), content[1:]
			continue
		} else if end < 0 {
			end = len(content)
		}
		text, _ := Split(content[:end])
		if content = content[end:]; text == "" {
			continue
		}
		if role == spindlev1.Role_ROLE_DEVELOPER {
			text = "<developer_message>\n" + strings.ReplaceAll(text, "</developer_message", "&lt;/developer_message") + "\n</developer_message>"
		}
		blocks = append(blocks, Text(text))
	}
	return blocks
}

// DataURL returns an image as a URL.
func DataURL(image *spindlev1.Attachment) string {
	return "data:" + image.GetMediaType() + ";base64," + base64.StdEncoding.EncodeToString(image.GetData())
}

// Parameters returns a function's schema, even if it takes nothing.
func Parameters(tool *samplerv1.Tool) json.RawMessage {
	if len(tool.GetParameters()) == 0 {
		return json.RawMessage(`{"type":"object","properties":{}}`)
	}
	return tool.GetParameters()
}

// SystemText returns a model's instructions, for an API whose system prompt cannot be blank.
func SystemText(model *samplerv1.Model) string {
	if strings.TrimSpace(model.GetInstructions()) == "" {
		return "You are an assistant."
	}
	return model.GetInstructions()
}

// SchemaInWords asks for an output schema that the API cannot be asked to
// enforce. It is escaped to go at the end of a JSON string.
func SchemaInWords(schema []byte) string {
	quoted := JSON("\n\n# Output schema\n\nYour final message must be JSON that satisfies this schema, and nothing else:\n" + string(schema))
	return string(quoted[1 : len(quoted)-1])
}

// Bearer returns the header that most APIs take a key in.
func Bearer(key string) (name, value string) { return "Authorization", "Bearer " + key }
