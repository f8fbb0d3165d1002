package responses

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

// The types of output item that Spindle takes. Any other holds its place and is passed over.
const (
	typeMessage      = "message"
	typeReasoning    = "reasoning"
	typeFunctionCall = "function_call"
	typeCustomCall   = "custom_tool_call"
	typeCompaction   = "compaction"
)

// An outputItem is what one event says of an item.
type outputItem struct {
	kind, id     string
	callID, name string
	namespace    string
	phase        string
	// text is a message's text or a call's input.
	text             string
	summary, content []string
	encrypted        string
	sources          []*spindlev1.WebSource
	// cutShort is set if the provider says that the item is not whole.
	cutShort bool
}

func parseItem(raw gjson.Result) outputItem {
	fields := raw.Map()
	item := outputItem{
		kind:      fields["type"].Str,
		id:        fields["id"].Str,
		callID:    fields["call_id"].Str,
		name:      fields["name"].Str,
		phase:     fields["phase"].Str,
		encrypted: fields["encrypted_content"].Str,
		cutShort:  fields["status"].Str == "incomplete",
	}
	if namespace := fields["namespace"].Str; namespace != defaultNamespace {
		item.namespace = namespace
	}
	if item.kind == "" && fields["role"].Str == "assistant" {
		item.kind = typeMessage
	}
	switch item.kind {
	case "compaction_summary":
		item.kind = typeCompaction
	case typeMessage:
		item.text = strings.Join(partTexts(fields["content"]), "")
		for _, part := range fields["content"].Array() {
			item.sources = wire.Cite(item.sources, part.Get("annotations").Array()...)
		}
	case typeReasoning:
		item.summary, item.content = partTexts(fields["summary"]), partTexts(fields["content"])
	default:
		// String also gives the JSON of arguments that were sent as an object.
		item.text = cmp.Or(fields["arguments"].String(), fields["input"].String())
	}
	return item
}

func partTexts(parts gjson.Result) []string {
	var texts []string
	for _, part := range parts.Array() {
		if text := cmp.Or(part.Str, part.Get("text").Str, part.Get("refusal").Str); text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

// update takes what a later event says. What it leaves empty is unchanged.
func (i *outputItem) update(later outputItem) {
	i.id = cmp.Or(later.id, i.id)
	i.callID = cmp.Or(later.callID, i.callID)
	i.name = cmp.Or(later.name, i.name)
	i.namespace = cmp.Or(later.namespace, i.namespace)
	i.phase = cmp.Or(later.phase, i.phase)
	i.text = cmp.Or(later.text, i.text)
	i.encrypted = cmp.Or(later.encrypted, i.encrypted)
	if len(later.summary) > 0 {
		i.summary = later.summary
	}
	if len(later.content) > 0 {
		i.content = later.content
	}
	if len(later.sources) > 0 {
		i.sources = later.sources
	}
	i.cutShort = later.cutShort
}

func (i *outputItem) isCall() bool { return i.kind == typeFunctionCall || i.kind == typeCustomCall }

// saysTheSame compares two items by what the model wrote, whatever their ids.
func (i *outputItem) saysTheSame(other *outputItem) bool {
	return i.name == other.name && !differ(i.namespace, other.namespace) && wire.OrEmptyObject(i.text) == wire.OrEmptyObject(other.text) &&
		slices.Equal(i.summary, other.summary) && slices.Equal(i.content, other.content)
}

// neutral returns the item in the sampler's own form, or nil if it has none.
func (i *outputItem) neutral(origin string) *samplerv1.Item {
	switch i.kind {
	case typeMessage:
		item := wire.Message(spindlev1.Role_ROLE_ASSISTANT, i.text)
		item.GetMessage().Phase, item.GetMessage().Sources = i.phase, i.sources
		return item
	case typeCompaction:
		return &samplerv1.Item{Kind: &samplerv1.Item_Compaction{Compaction: &spindlev1.Opaque{Origin: origin, Data: []byte(i.encrypted)}}}
	case typeReasoning:
		reasoning := &spindlev1.Reasoning{Summary: i.summary, Content: i.content}
		// A summary alone is of no use to the model, so it gets no origin to go back to.
		if i.encrypted != "" || len(i.content) > 0 {
			reasoning.Opaque = &spindlev1.Opaque{Origin: origin, Data: []byte(i.encrypted)}
		}
		return wire.Reasoning(reasoning)
	case typeFunctionCall, typeCustomCall:
		item := wire.Call(i.callID, i.name, i.text)
		item.GetToolCall().Namespace, item.GetToolCall().Freeform = i.namespace, i.kind == typeCustomCall
		return item
	}
	return nil
}
