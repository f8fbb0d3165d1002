package responses

import (
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

var roles = map[spindlev1.Role]string{
	spindlev1.Role_ROLE_DEVELOPER: "developer",
	spindlev1.Role_ROLE_USER:      "user",
	spindlev1.Role_ROLE_ASSISTANT: "assistant",
}

// An inputItem has no id: with `store: false` the provider would look it up in vain.
type inputItem struct {
	Type             string  `json:"type"`
	Role             string  `json:"role,omitempty"`
	Phase            string  `json:"phase,omitempty"`
	Summary          []part  `json:"summary,omitzero"`
	Content          []part  `json:"content,omitempty"`
	EncryptedContent string  `json:"encrypted_content,omitempty"`
	CallID           string  `json:"call_id,omitempty"`
	Name             string  `json:"name,omitempty"`
	Namespace        string  `json:"namespace,omitempty"`
	Arguments        *string `json:"arguments,omitempty"`
	Input            *string `json:"input,omitempty"`
	// Output is a string or a list of parts.
	Output any `json:"output,omitempty"`
}

type part struct {
	Type     string  `json:"type"`
	Text     *string `json:"text,omitempty"`
	ImageURL string  `json:"image_url,omitempty"`
	Detail   string  `json:"detail,omitempty"`
}

func encodeItem(item *samplerv1.Item, model *samplerv1.Model) []byte {
	var encoded inputItem
	switch kind := item.GetKind().(type) {
	case *samplerv1.Item_Message:
		encoded = encodeMessage(kind.Message, model)
	case *samplerv1.Item_Reasoning:
		encoded = encodeReasoning(kind.Reasoning)
	case *samplerv1.Item_ToolCall:
		encoded = encodeCall(kind.ToolCall)
	case *samplerv1.Item_ToolOutput:
		encoded = encodeOutput(kind.ToolOutput, model)
	case *samplerv1.Item_Compaction:
		encoded = inputItem{Type: typeCompaction, EncryptedContent: string(kind.Compaction.GetData())}
	}
	return wire.JSON(encoded)
}

func encodeMessage(message *samplerv1.Message, model *samplerv1.Model) inputItem {
	item, textType := inputItem{Type: "message", Role: roles[message.GetRole()]}, "input_text"
	if message.GetRole() == spindlev1.Role_ROLE_ASSISTANT {
		item.Phase, textType = message.GetPhase(), "output_text"
	}
	item.Content = encodeContent(message.GetContent(), textType, model)
	return item
}

func encodeReasoning(reasoning *spindlev1.Reasoning) inputItem {
	item := inputItem{
		Type:             "reasoning",
		Summary:          textParts("summary_text", reasoning.GetSummary()),
		EncryptedContent: string(reasoning.GetOpaque().GetData()),
	}
	// Servers of open models want the plain text back. OpenAI refuses it.
	if item.EncryptedContent == "" {
		item.Content = textParts("reasoning_text", reasoning.GetContent())
	}
	return item
}

func textParts(partType string, texts []string) []part {
	parts := make([]part, len(texts))
	for i := range texts {
		parts[i] = part{Type: partType, Text: &texts[i]}
	}
	return parts
}

func encodeCall(call *samplerv1.ToolCall) inputItem {
	item := inputItem{CallID: call.GetCallId(), Name: call.GetName(), Namespace: call.GetNamespace()}
	if call.GetFreeform() {
		item.Type, item.Input = "custom_tool_call", new(call.GetArguments())
	} else {
		item.Type, item.Arguments = "function_call", new(call.GetArguments())
	}
	return item
}

func encodeOutput(output *samplerv1.ToolOutput, model *samplerv1.Model) inputItem {
	item := inputItem{Type: "function_call_output", CallID: output.GetCallId()}
	if output.GetFreeform() {
		item.Type = "custom_tool_call_output"
	}
	// Every server takes a string, and not all take a list.
	switch parts := encodeContent(output.GetContent(), "input_text", model); {
	case len(parts) == 0:
		item.Output = ""
	case len(parts) == 1 && parts[0].Text != nil:
		item.Output = parts[0].Text
	default:
		item.Output = parts
	}
	return item
}

func encodeContent(content []*samplerv1.Content, textType string, model *samplerv1.Model) []part {
	parts := make([]part, len(content))
	for i, piece := range content {
		if image := piece.GetImage(); image != nil {
			parts[i] = encodeImage(image, model)
		} else {
			parts[i] = part{Type: textType, Text: new(piece.GetText())}
		}
	}
	return parts
}

func encodeImage(image *spindlev1.Attachment, model *samplerv1.Model) part {
	url := wire.DataURL(image)
	if image.GetOriginalDetail() && model.GetAcceptsOriginalImageDetail() {
		return part{Type: "input_image", ImageURL: url, Detail: "original"}
	}
	return part{Type: "input_image", ImageURL: url, Detail: "high"}
}
