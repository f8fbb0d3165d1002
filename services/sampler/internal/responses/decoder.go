package responses

import (
	"strings"

	"github.com/tidwall/gjson"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/sse"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

type decoder struct{ output }

// NewDecoder implements wire.Format.
func (Format) NewDecoder(origin string, out *wire.Batch) wire.Decoder {
	return &decoder{output{origin: origin, out: out}}
}

func (d *decoder) Decode(raw sse.Event) (*wire.End, error) {
	data, err := wire.Payload(raw)
	if data == "" {
		return nil, err
	} else if d.full() {
		return nil, wire.ErrTooManyItems
	}
	e := parseEvent(data)
	if e.kind == "" {
		e.kind = string(raw.Name)
	}
	switch e.kind {
	case "response.output_item.added":
		d.added(parseItem(e.item), e.index)
	case "response.output_item.done":
		d.done(parseItem(e.item), e.index)
	case "response.completed", "response.done", "response.incomplete", "response.failed":
		return d.end(&e)
	case "error", "response.error":
		return nil, wire.ReadFault(gjson.Parse(data))
	case "message_start":
		return nil, wire.ErrOtherAPI
	case "":
		return nil, untyped(gjson.Parse(data))
	default:
		d.text(&e)
	}
	return nil, nil
}

// untyped reads an event that is not of this API, and returns nil if it is harmless.
func untyped(payload gjson.Result) error {
	switch {
	case payload.Get("error").Type != gjson.Null:
		return wire.ReadFault(payload)
	case payload.Get("choices").Exists():
		return wire.ErrOtherAPI
	}
	return nil
}

// text takes a delta, or the event that repeats a part's deltas as a whole.
func (d *decoder) text(e *event) {
	subject, isDelta := strings.CutSuffix(e.kind, ".delta")
	about, kind := outputItem{id: e.itemID}, spindlev1.DeltaKind_DELTA_KIND_UNSPECIFIED
	switch strings.TrimSuffix(subject, ".done") {
	case "response.output_text", "response.refusal":
		about.kind, kind = typeMessage, spindlev1.DeltaKind_DELTA_KIND_MESSAGE
	case "response.reasoning_summary_text":
		about.kind, kind = typeReasoning, spindlev1.DeltaKind_DELTA_KIND_REASONING_SUMMARY
	case "response.reasoning_text", "response.reasoning":
		about.kind, kind = typeReasoning, spindlev1.DeltaKind_DELTA_KIND_REASONING
	case "response.function_call_arguments":
		about.kind = typeFunctionCall
	case "response.custom_tool_call_input":
		about.kind = typeCustomCall
	default:
		return
	}
	switch s := d.streaming(&about, e.index); {
	case s == nil:
	case !about.isCall():
		d.show(s, kind, e, isDelta)
	case isDelta:
		s.textDeltas.add(0, e.text)
	case e.text != "":
		s.text, s.textDeltas = e.text, deltas{}
	}
}

// show keeps text that people see, and passes it on. A blank line parts the paragraphs of reasoning.
func (d *decoder) show(s *slot, kind spindlev1.DeltaKind, e *event, isDelta bool) {
	streamed, text := &s.textDeltas, e.text
	switch kind {
	case spindlev1.DeltaKind_DELTA_KIND_REASONING_SUMMARY:
		streamed = &s.summaryDeltas
	case spindlev1.DeltaKind_DELTA_KIND_REASONING:
		streamed = &s.contentDeltas
	}
	if !isDelta && len(streamed.starts) > 0 && e.part <= streamed.part {
		text = ""
	}
	if streamed.add(e.part, text) && s.kind == typeReasoning {
		d.out.Delta(s.place, kind, "\n\n")
	}
	if isDelta || text != "" || kind == spindlev1.DeltaKind_DELTA_KIND_REASONING_SUMMARY {
		d.out.Delta(s.place, kind, text)
	}
}

// end takes a final event. Either its type or its status may say that the response failed.
func (d *decoder) end(e *event) (*wire.End, error) {
	response := e.response.Map()
	usage := wire.ReadUsage(response["usage"], "input_tokens", "output_tokens")
	switch status := response["status"].Str; {
	case e.kind == "response.failed" || status == "failed" || status == "cancelled":
		fault := wire.ReadFault(e.response)
		fault.Usage = usage
		return nil, fault
	case e.kind == "response.incomplete" || status == "incomplete":
		return nil, wire.Incomplete(response["incomplete_details"].Get("reason").Str, usage)
	}
	if err := d.settle(response["output"].Array()); err != nil {
		return nil, err
	}
	return &wire.End{ResponseID: response["id"].Str, Usage: usage, Continues: response["end_turn"].Type == gjson.False}, nil
}
