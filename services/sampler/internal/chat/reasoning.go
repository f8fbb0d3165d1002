package chat

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

// thoughts gathers a response's reasoning. Servers differ in what they call it, and each wants it back as it was.
type thoughts struct {
	// field is what the server calls the text.
	field string
	text  strings.Builder
	// details are OpenRouter's and blocks are LiteLLM's. Both carry the signatures of the model's maker.
	details, blocks fragments
}

// opaque is the opaque data of a reasoning item, whose content has the text.
type opaque struct {
	Field   string            `json:"field,omitempty"`
	Details []json.RawMessage `json:"details,omitempty"`
	Blocks  []json.RawMessage `json:"blocks,omitempty"`
}

func (t *thoughts) isEmpty() bool { return t.text.Len()+len(t.details)+len(t.blocks) == 0 }

func (t *thoughts) item(origin string) *samplerv1.Item {
	data := wire.JSON(opaque{Field: t.field, Details: t.details.whole(), Blocks: t.blocks.whole()})
	reasoning := &spindlev1.Reasoning{Opaque: &spindlev1.Opaque{Origin: origin, Data: data}}
	if t.text.Len() > 0 {
		reasoning.Content = []string{t.text.String()}
	}
	return wire.Reasoning(reasoning)
}

// reasoningFields returns the fields, without braces, that give reasoning back in a message.
func reasoningFields(reasoning *spindlev1.Reasoning) []byte {
	var stored opaque
	if json.Unmarshal(reasoning.GetOpaque().GetData(), &stored) != nil {
		return nil
	}
	fields := map[string]any{}
	if len(stored.Details) > 0 {
		fields["reasoning_details"] = stored.Details
	}
	if len(stored.Blocks) > 0 {
		fields["thinking_blocks"] = stored.Blocks
	}
	if len(fields) == 0 && (stored.Field == "reasoning" || stored.Field == "reasoning_content") {
		fields[stored.Field] = strings.Join(reasoning.GetContent(), "")
	}
	data := wire.JSON(fields)
	return data[1 : len(data)-1]
}

// fragments puts streamed blocks together again: a signature holds only for a block's whole text.
type fragments []*block

type block struct {
	kind, index string
	// textField is where the text goes, if the block has any.
	textField string
	text      strings.Builder
	fields    map[string]any
	signed    bool
}

func (f *fragments) add(list gjson.Result) {
	for _, fragment := range list.Array() {
		if wire.IsObject([]byte(fragment.Raw)) {
			f.blockFor(fragment).add(fragment)
		}
	}
}

func (f *fragments) blockFor(fragment gjson.Result) *block {
	kind, index := fragment.Get("type").Str, fragment.Get("index").Raw
	if n := len(*f); n > 0 {
		if last := (*f)[n-1]; last.kind == kind && last.index == index && last.textField != "" && !last.signed {
			return last
		}
	}
	*f = append(*f, &block{kind: kind, index: index, fields: map[string]any{}})
	return (*f)[len(*f)-1]
}

func (b *block) add(fragment gjson.Result) {
	for name, value := range fragment.Map() {
		switch {
		case value.Type == gjson.String && (name == "text" || name == "summary" || name == "thinking"):
			b.textField = name
			b.text.WriteString(value.Str)
		case b.fields[name] == nil || value.String() != "":
			b.fields[name] = json.RawMessage(value.Raw)
			b.signed = b.signed || name == "signature" && value.Str != ""
		}
	}
}

func (f *fragments) whole() (blocks []json.RawMessage) {
	for _, b := range *f {
		if b.textField != "" {
			b.fields[b.textField] = b.text.String()
		}
		blocks = append(blocks, wire.JSON(b.fields))
	}
	return blocks
}
