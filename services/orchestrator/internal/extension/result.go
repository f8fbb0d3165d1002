package extension

import (
	"encoding/json"
	"strings"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// TextPart returns a part of an input or a result.
func TextPart(text string) *spindlev1.Part {
	return &spindlev1.Part{Kind: &spindlev1.Part_Text{Text: text}}
}

// ImagePart is TextPart for an image.
func ImagePart(image *spindlev1.Attachment) *spindlev1.Part {
	return &spindlev1.Part{Kind: &spindlev1.Part_Image{Image: image}}
}

// TextResult returns a result that shows the model some text, and any images after it.
func TextResult(text string, images ...*spindlev1.Part) *spindlev1.ToolResult {
	return &spindlev1.ToolResult{Parts: append([]*spindlev1.Part{TextPart(text)}, images...)}
}

// StructuredResult returns a result that shows the model a value as JSON, and gives a script the value itself.
func StructuredResult(value any) *spindlev1.ToolResult {
	result := TextResult(JSON(value))
	result.Structured = true
	return result
}

// ValueOf returns the JSON that a program gets in place of a result's text, or nil.
func ValueOf(result *spindlev1.ToolResult) json.RawMessage {
	switch {
	case result.GetWithheld():
	case result.GetMcp() != nil:
		return json.RawMessage(result.GetMcp().GetJson())
	case result.GetStructured():
		return json.RawMessage(TextOf(result))
	}
	return nil
}

// TextOf returns the texts of a result, an input or an answer, each on its own line.
func TextOf(whole interface{ GetParts() []*spindlev1.Part }) string {
	var texts []string
	for _, part := range whole.GetParts() {
		if part.GetText() != "" {
			texts = append(texts, part.GetText())
		}
	}
	return strings.Join(texts, "\n")
}

// JSON returns the text of a value that can be encoded, as a model should read it.
func JSON(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return strings.TrimSuffix(text.String(), "\n")
}
