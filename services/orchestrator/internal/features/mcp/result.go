package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/features/attachments"
	"github.com/spindle/spindle/services/orchestrator/internal/prompt"
)

const (
	maxDetailBytes = 256 << 10
	maxImages      = 8

	unexplainedError = "the tool reports an error, and does not say which"
	// returns is what a script gets from a tool.
	returns = "{content: {type: string, text?: string, data?: string, mimeType?: string}[], structuredContent?: unknown, isError?: boolean}"
)

// A block is a piece of a tool's result, or the content of a resource.
type block struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Data     []byte `json:"data"`
	Blob     []byte `json:"blob"`
	MimeType string `json:"mimeType"`
	URI      string `json:"uri"`
	Name     string `json:"name"`
	Resource *block `json:"resource"`
}

// A rendering is content in the making, as the model is shown it.
type rendering struct {
	turn   *extension.Turn
	texts  []string
	images []*spindlev1.Part
}

func toolResult(ctx context.Context, turn *extension.Turn, detail *spindlev1.McpResult, encoded []byte) (*spindlev1.ToolResult, error) {
	var answer struct {
		Content           []block         `json:"content"`
		StructuredContent json.RawMessage `json:"structuredContent"`
		IsError           bool            `json:"isError"`
	}
	if err := json.Unmarshal(encoded, &answer); err != nil {
		return nil, fmt.Errorf("the tool has run, but its result cannot be read: %w", err)
	}
	r := &rendering{turn: turn}
	for _, content := range answer.Content {
		r.add(ctx, content)
	}
	if len(r.texts) == 0 && len(answer.StructuredContent) > 0 { // A server that has text is to repeat it there.
		r.texts = append(r.texts, string(answer.StructuredContent))
	}
	if len(encoded) <= maxDetailBytes {
		detail.Json = text.FromBytes(encoded)
	} else {
		detail.Json = extension.JSON(map[string]any{"content": []map[string]string{{"type": "text", "text": r.text()}}, "isError": answer.IsError})
	}
	result := r.result()
	if result.Detail = (&spindlev1.ToolResult_Mcp{Mcp: detail}); answer.IsError {
		return result, errors.New(cmp.Or(r.text(), unexplainedError))
	}
	return result, nil
}

func (r *rendering) add(ctx context.Context, content block) {
	switch {
	case content.Resource != nil:
		r.add(ctx, *content.Resource)
	case content.Type == "resource_link":
		r.say("[A resource that read_mcp_resource can read: %s (%s)]", content.URI, content.Name)
	case len(content.Data)+len(content.Blob) > 0:
		r.addBytes(ctx, content, append(content.Data, content.Blob...))
	case content.URI != "":
		r.say("[%s]\n%s", content.URI, content.Text)
	case content.Text != "":
		r.texts = append(r.texts, content.Text)
	}
}

func (r *rendering) addBytes(ctx context.Context, content block, data []byte) {
	switch kind := cmp.Or(content.MimeType, "data"); {
	case strings.HasPrefix(kind, "text/"):
		r.say("[%s]\n%s", content.URI, text.FromBytes(data))
	case content.Type != "image" && !strings.HasPrefix(kind, "image/"):
		r.say("[%d bytes of %s are left out. %s]", len(data), kind, content.URI)
	case len(r.images) == maxImages:
		r.say("[An image is left out, since a result may have %d.]", maxImages)
	default:
		if image, err := attachments.StoreImage(ctx, r.turn.Blobs, &spindlev1.Attachment{Data: data}); err != nil {
			r.say("[An image is left out: %v.]", err)
		} else {
			r.images = append(r.images, extension.ImagePart(image))
		}
	}
}

func (r *rendering) say(format string, args ...any) {
	r.texts = append(r.texts, fmt.Sprintf(format, args...))
}

func (r *rendering) text() string {
	return prompt.Truncate(strings.Join(r.texts, "\n"), int(r.turn.Model.GetToolOutputTokens())*prompt.BytesPerToken)
}

func (r *rendering) result() *spindlev1.ToolResult {
	return extension.TextResult(r.text(), r.images...)
}
