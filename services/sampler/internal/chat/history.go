package chat

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

const (
	// maxCallIDBytes is the longest id that OpenAI and Azure take.
	maxCallIDBytes = 40
	// bridge stands between a tool's message and the user's. Mistral's templates refuse the two as neighbours.
	bridge = `,{"role":"assistant","content":"(Tool results received.)"}`
)

// A history writes messages as the strictest chat templates want them: the user
// speaks first and last, never straight after a tool, and no two messages of the user
// or the model are neighbours.
type history struct {
	body *wire.Body
	// last is the role of the last message that was written. If it is the user's, that message is still open.
	last string
	// reply is the model's message, which is written when all of it has come.
	reply         []wire.Entry
	replyHasText  bool
	replyHasCalls bool
	// illustrated has outputs whose images wait for a user's message: a tool's cannot hold any.
	illustrated []wire.Entry
}

func (h *history) Add(item wire.Entry) {
	switch {
	case item.FromModel():
		h.addToReply(item)
	case item.GetToolOutput() != nil:
		h.writeReply()
		h.writeOutput(item)
	default:
		h.writeWaiting()
		message := item.GetMessage()
		h.writeUser(item.Index, wire.Blocks(message.GetRole(), message.GetContent()))
	}
}

func (h *history) finish() {
	h.writeWaiting()
	h.yieldToModel()
}

func (h *history) writeWaiting() {
	h.writeReply()
	for _, item := range h.illustrated {
		output := item.GetToolOutput()
		content := []*samplerv1.Content{wire.Text(`<tool_images call_id="` + callID(output.GetCallId()) + `"/>`)}
		for _, piece := range output.GetContent() {
			if piece.GetImage() != nil {
				content = append(content, piece)
			}
		}
		h.writeUser(item.Index, content)
	}
	h.illustrated = nil
}

// yieldToModel ends with a message that the model can answer.
func (h *history) yieldToModel() {
	switch h.last {
	case "user":
		h.body.Syntax("]}")
	case "tool":
	default:
		h.body.Syntax(`,{"role":"user","content":[` + string(encodePart(wire.Text(wire.Continue))) + "]}")
	}
}

func (h *history) writeUser(index int, content []*samplerv1.Content) {
	for _, piece := range content {
		switch h.last {
		case "user":
			h.body.Syntax(",")
		case "tool":
			h.body.Syntax(bridge + `,{"role":"user","content":[`)
		default:
			h.body.Syntax(`,{"role":"user","content":[`)
		}
		h.last = "user"
		h.body.Item(index, encodePart(piece))
	}
}

func encodePart(piece *samplerv1.Content) []byte {
	if image := piece.GetImage(); image != nil {
		return slices.Concat([]byte(`{"type":"image_url","image_url":{"url":`), wire.JSON(wire.DataURL(image)), []byte("}}"))
	}
	return wire.JSON(struct {
		Type string `json:"type"`
		Text string `json:"text"`
	}{"text", piece.GetText()})
}

func (h *history) writeOutput(item wire.Entry) {
	text, images := wire.Split(item.GetToolOutput().GetContent())
	if len(images) > 0 {
		h.illustrated, text = append(h.illustrated, item), cmp.Or(text, "The images follow.")
	}
	h.body.Syntax(",")
	h.body.Item(item.Index, wire.JSON(struct {
		Role    string `json:"role"`
		CallID  string `json:"tool_call_id"`
		Content string `json:"content"`
	}{"tool", callID(item.GetToolOutput().GetCallId()), text}))
	h.last = "tool"
}

func callID(id string) string {
	if len(id) <= maxCallIDBytes {
		return id
	}
	return fmt.Sprintf("call_%x", sha256.Sum256([]byte(id)))[:maxCallIDBytes]
}

// addToReply starts a new reply after a message that no call came with.
func (h *history) addToReply(item wire.Entry) {
	isCall := item.GetToolCall() != nil
	if len(h.reply) == 0 || h.replyHasText && !h.replyHasCalls && !isCall {
		h.writeWaiting()
	}
	h.reply = append(h.reply, item)
	h.replyHasText, h.replyHasCalls = h.replyHasText || item.GetMessage() != nil, h.replyHasCalls || isCall
}

func (h *history) writeReply() {
	if h.replyHasText || h.replyHasCalls {
		h.yieldToModel()
		h.body.Syntax(`,{"role":"assistant"`)
		h.writeReasoning()
		h.writeText()
		h.writeCalls()
		h.body.Syntax("}")
		h.last = "assistant"
	}
	h.reply, h.replyHasText, h.replyHasCalls = nil, false, false
}

// writeReasoning writes the first that there is. A response of this API has no more.
func (h *history) writeReasoning() {
	if i := slices.IndexFunc(h.reply, func(item wire.Entry) bool { return item.GetReasoning() != nil }); i >= 0 {
		if fields := reasoningFields(h.reply[i].GetReasoning()); len(fields) > 0 {
			h.body.Syntax(",")
			h.body.Item(h.reply[i].Index, fields)
		}
	}
}

func (h *history) writeText() {
	if !h.replyHasText {
		h.body.Syntax(`,"content":null`)
		return
	}
	separator := `,"content":"`
	for _, item := range h.reply {
		if item.GetMessage() != nil {
			text, _ := wire.Split(item.GetMessage().GetContent())
			quoted := wire.JSON(text)
			h.body.Syntax(separator)
			h.body.Item(item.Index, quoted[1:len(quoted)-1])
			separator = `\n\n`
		}
	}
	h.body.Syntax(`"`)
}

type toolCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

func (h *history) writeCalls() {
	separator := `,"tool_calls":[`
	for _, item := range h.reply {
		if call := item.GetToolCall(); call != nil {
			encoded := toolCall{ID: callID(call.GetCallId()), Type: "function"}
			encoded.Function.Name, encoded.Function.Arguments = call.GetName(), call.GetArguments()
			h.body.Syntax(separator)
			h.body.Item(item.Index, wire.JSON(encoded))
			separator = ","
		}
	}
	if h.replyHasCalls {
		h.body.Syntax("]")
	}
}
