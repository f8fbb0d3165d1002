package messages

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strings"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

const (
	user      = "user"
	assistant = "assistant"
)

// A history writes blocks into messages whose roles alternate, and leaves the last message open.
type history struct {
	body *wire.Body
	// role is that of the open message, if there is one.
	role string
	// These are the offsets of the braces that close the last blocks of the user's last two messages.
	userEnd, earlierUserEnd int
}

type block struct {
	Type      string          `json:"type"`
	Text      string          `json:"text,omitempty"`
	Source    *source         `json:"source,omitempty"`
	ID        string          `json:"id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Input     json.RawMessage `json:"input,omitempty"`
	ToolUseID string          `json:"tool_use_id,omitempty"`
	Content   []block         `json:"content,omitempty"`
}

type source struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type"`
	Data      []byte `json:"data"`
}

func (h *history) Add(item wire.Entry) {
	role := user
	if item.FromModel() {
		role = assistant
		// The model was asked to continue here, and the signatures that follow cover that.
		if h.role == "" || item.GetResumes() {
			h.yieldToModel()
		}
	}
	for _, data := range encodeItem(item.Item) {
		h.write(role, func() { h.body.Item(item.Index, data) })
	}
}

// yieldToModel ends with a message of the user's: newer models refuse to go on from their own.
func (h *history) yieldToModel() {
	if h.role != user {
		h.write(user, func() { h.body.Syntax(string(wire.JSON(block{Type: "text", Text: wire.Continue}))) })
	}
}

func (h *history) write(role string, writeBlock func()) {
	switch h.role {
	case role:
		h.body.Syntax(",")
	case "":
		h.body.Syntax(`{"role":"` + role + `","content":[`)
	default:
		h.body.Syntax(`]},{"role":"` + role + `","content":[`)
	}
	writeBlock()
	if role == user {
		if h.role != user {
			h.earlierUserEnd = h.userEnd
		}
		h.userEnd = h.body.Len() - len("}")
	}
	h.role = role
}

func encodeItem(item *samplerv1.Item) (encoded [][]byte) {
	var blocks []block
	switch kind := item.GetKind().(type) {
	case *samplerv1.Item_Message:
		blocks = encodeContent(kind.Message.GetRole(), kind.Message.GetContent())
	case *samplerv1.Item_Reasoning:
		if data := kind.Reasoning.GetOpaque().GetData(); wire.IsObject(data) {
			return [][]byte{bytes.Clone(data)}
		}
	case *samplerv1.Item_ToolCall:
		blocks = []block{{Type: "tool_use", ID: kind.ToolCall.GetCallId(), Name: kind.ToolCall.GetName(), Input: encodeInput(kind.ToolCall.GetArguments())}}
	case *samplerv1.Item_ToolOutput:
		blocks = []block{{Type: "tool_result", ToolUseID: kind.ToolOutput.GetCallId(), Content: encodeContent(spindlev1.Role_ROLE_USER, kind.ToolOutput.GetContent())}}
	}
	for _, b := range blocks {
		encoded = append(encoded, wire.JSON(b))
	}
	return encoded
}

func encodeContent(role spindlev1.Role, content []*samplerv1.Content) (blocks []block) {
	for _, piece := range wire.Blocks(role, content) {
		if image := piece.GetImage(); image != nil {
			blocks = append(blocks, block{Type: "image", Source: &source{Type: "base64", MediaType: image.GetMediaType(), Data: image.GetData()}})
		} else {
			blocks = append(blocks, block{Type: "text", Text: piece.GetText()})
		}
	}
	return blocks
}

var surrogate = regexp.MustCompile(`\\u[dD][89a-fA-F]`)

// encodeInput takes a JSON object. Here it is a part of the body, where half of a surrogate pair would spoil the whole.
func encodeInput(arguments string) json.RawMessage {
	if strings.Contains(arguments, `\u`) && surrogate.MatchString(arguments) {
		var value any
		decoder := json.NewDecoder(strings.NewReader(arguments))
		if decoder.UseNumber(); decoder.Decode(&value) == nil {
			return wire.JSON(value)
		}
	}
	return json.RawMessage(arguments)
}
