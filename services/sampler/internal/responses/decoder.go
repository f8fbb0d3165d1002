package responses

import (
	"bytes"
	"cmp"
	"errors"
	"strings"

	"github.com/tidwall/gjson"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/sse"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

var errNotJSON = errors.New("an event is not whole JSON")

type decoder struct{ output }

// NewDecoder implements wire.Format.
func (f Format) NewDecoder(out *wire.Batch) wire.Decoder {
	return &decoder{output{origin: f.Origin, out: out}}
}

func (d *decoder) Decode(raw sse.Event) (done bool, err error) {
	data := toText(bytes.TrimSpace(raw.Data))
	switch isObject := strings.HasPrefix(data, "{"); {
	case data == "[DONE]":
		return false, wire.ErrEndedEarly
	case !isObject && string(raw.Name) == "error":
		return false, &wire.Fault{Message: data}
	case !isObject:
		return false, nil // Some servers say "ping".
	case !isJSON(data):
		return false, errNotJSON
	case d.full():
		return false, errTooManyItems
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
		err := d.end(&e)
		return err == nil, err
	case "error", "response.error":
		return false, readFault(gjson.Parse(data))
	case "":
		return false, untyped(gjson.Parse(data))
	default:
		d.text(&e)
	}
	return false, nil
}

// untyped reads an event that is not of this API, and returns nil if it is harmless.
func untyped(payload gjson.Result) error {
	switch {
	case payload.Get("error").Type != gjson.Null:
		return readFault(payload)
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
func (d *decoder) end(e *event) error {
	response := e.response.Map()
	usage := readUsage(response["usage"])
	switch status := response["status"].Str; {
	case e.kind == "response.failed" || status == "failed" || status == "cancelled":
		fault := readFault(e.response)
		fault.Usage = usage
		return fault
	case e.kind == "response.incomplete" || status == "incomplete":
		reason := response["incomplete_details"].Get("reason").Str
		return &wire.Fault{Code: reason, Message: "the response is incomplete (" + cmp.Or(reason, "no reason given") + ")", Usage: usage}
	}
	if err := d.settle(response["output"].Array()); err != nil {
		return err
	}
	d.out.Complete(&samplerv1.Completed{Usage: usage, Continues: response["end_turn"].Type == gjson.False})
	return nil
}

func readUsage(raw gjson.Result) *spindlev1.Usage {
	count := func(path string) int64 { return max(0, raw.Get(path).Int()) }
	usage := &spindlev1.Usage{
		InputTokens:           count("input_tokens"),
		CachedInputTokens:     count("input_tokens_details.cached_tokens"),
		OutputTokens:          count("output_tokens"),
		ReasoningOutputTokens: count("output_tokens_details.reasoning_tokens"),
	}
	usage.TotalTokens = cmp.Or(count("total_tokens"), usage.GetInputTokens()+usage.GetOutputTokens())
	// No prompt is empty: zeros come from a server that does not count.
	if usage.GetTotalTokens() == 0 {
		return nil
	}
	return usage
}
