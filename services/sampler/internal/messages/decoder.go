package messages

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/sse"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

type decoder struct {
	origin string
	out    *wire.Batch

	// slots has the blocks in the order of their start. The first `given` of them have been given out.
	slots []*slot
	given int
	usage usage
	// stopReason is empty until the provider has given one.
	stopReason string
}

// NewDecoder implements wire.Format.
func (Format) NewDecoder(origin string, out *wire.Batch) wire.Decoder {
	return &decoder{origin: origin, out: out}
}

func (d *decoder) Decode(event sse.Event) (*wire.End, error) {
	data, err := wire.Payload(event)
	if data == "" {
		return nil, err
	}
	payload := gjson.Parse(data)
	switch kind := cmp.Or(payload.Get("type").Str, string(event.Name)); {
	case kind == "content_block_delta":
		d.delta(payload.Get("index").String(), payload.Get("delta"))
	case kind == "content_block_start":
		d.start(payload.Get("index").String(), payload.Get("content_block"))
	case kind == "content_block_stop":
		d.stop(payload.Get("index").String())
	case kind == "message_start":
		d.usage.update(payload.Get("message.usage"))
	case kind == "message_delta":
		d.usage.update(payload.Get("usage"))
		d.stopReason = cmp.Or(payload.Get("delta.stop_reason").Str, d.stopReason)
	case kind == "message_stop":
		return d.end()
	case kind == "error" || payload.Get("error").Type != gjson.Null:
		fault := wire.ReadFault(payload)
		fault.Usage = d.usage.neutral()
		return nil, fault
	case strings.HasPrefix(kind, "response.") || payload.Get("choices").Exists():
		return nil, wire.ErrOtherAPI
	}
	if len(d.slots) > wire.MaxItems {
		return nil, wire.ErrTooManyItems
	}
	return nil, nil
}

func (d *decoder) open(index, kind string) *slot {
	s := &slot{place: int32(len(d.slots)), index: index, kind: kind}
	d.slots = append(d.slots, s)
	return s
}

// find returns the latest open block at an index, which gateways omit and repeat.
func (d *decoder) find(index string) *slot {
	for _, s := range slices.Backward(d.slots[d.given:]) {
		if !s.stopped && (index == "" || s.index == "" || index == s.index) {
			return s
		}
	}
	return nil
}

func (d *decoder) start(index string, block gjson.Result) {
	s := d.open(index, block.Get("type").Str)
	s.id, s.name, s.signature, s.data = block.Get("id").Str, block.Get("name").Str, block.Get("signature").Str, block.Get("data").Str
	switch s.kind {
	case typeToolUse:
		s.input = block.Get("input").String()
		d.out.Added(s.place, wire.Call(s.id, s.name, ""))
	case typeText, typeThinking:
		d.write(s, block.Get(s.kind).Str)
	}
}

func (d *decoder) delta(index string, delta gjson.Result) {
	kind, s := delta.Get("type").Str, d.find(index)
	switch kind {
	case "text_delta", "thinking_delta":
		kind = strings.TrimSuffix(kind, "_delta")
		if s == nil || s.kind != kind {
			s = d.open(index, kind)
		}
		d.write(s, delta.Get(kind).Str)
	case "input_json_delta":
		if s != nil && s.kind == typeToolUse {
			s.text.WriteString(delta.Get("partial_json").Str)
		}
	case "citations_delta":
		if s != nil {
			s.sources = wire.Cite(s.sources, delta.Get("citation"))
		}
	case "signature_delta":
		if s != nil {
			s.signature = cmp.Or(delta.Get("signature").Str, s.signature)
		}
	}
}

func (d *decoder) write(s *slot, text string) {
	if text == "" {
		return
	}
	s.text.WriteString(text)
	if s.kind == typeThinking {
		d.out.Delta(s.place, spindlev1.DeltaKind_DELTA_KIND_REASONING_SUMMARY, text)
	} else {
		d.out.Delta(s.place, spindlev1.DeltaKind_DELTA_KIND_MESSAGE, text)
	}
}

// stop keeps back a call whose input is not JSON: only the stop reason tells a mistake from a call that was cut off.
func (d *decoder) stop(index string) {
	if s := d.find(index); s != nil {
		s.stopped, s.whole = true, s.kind != typeToolUse || s.text.Len() > 0 && wire.IsJSON(s.text.String())
	}
	for d.given < len(d.slots) && d.slots[d.given].whole {
		d.giveNext()
	}
}

func (d *decoder) giveNext() {
	s := d.slots[d.given]
	if item := s.neutral(d.origin); item != nil {
		d.out.Done(s.place, item)
	}
	d.given++
}

func (d *decoder) end() (*wire.End, error) {
	usage := d.usage.neutral()
	switch d.stopReason {
	case "max_tokens":
		return nil, wire.Incomplete("max_output_tokens", usage)
	case "refusal":
		return nil, wire.Incomplete("content_filter", usage)
	case "model_context_window_exceeded":
		return nil, wire.Incomplete(d.stopReason, usage)
	}
	for d.given < len(d.slots) {
		if s := d.slots[d.given]; s.kind == typeToolUse && !s.stopped && !wire.IsJSON(s.arguments()) {
			return nil, wire.ErrHalfCall
		}
		d.giveNext()
	}
	return &wire.End{Usage: usage, Continues: d.stopReason == "pause_turn"}, nil
}

// usage is as this API counts: input leaves out what was read from the cache or written to it.
type usage struct{ input, cacheRead, cacheWrite, output, thinking int64 }

// update takes later figures, which are totals so far. What they leave out is unchanged.
func (u *usage) update(raw gjson.Result) {
	u.input = cmp.Or(wire.Count(raw, "input_tokens"), u.input)
	u.cacheRead = cmp.Or(wire.Count(raw, "cache_read_input_tokens"), u.cacheRead)
	u.cacheWrite = cmp.Or(wire.Count(raw, "cache_creation_input_tokens"), u.cacheWrite)
	u.output = cmp.Or(wire.Count(raw, "output_tokens"), u.output)
	u.thinking = cmp.Or(wire.Count(raw, "output_tokens_details.thinking_tokens"), u.thinking)
}

func (u *usage) neutral() *spindlev1.Usage {
	return wire.Totalled(&spindlev1.Usage{
		InputTokens: u.input + u.cacheRead + u.cacheWrite, CachedInputTokens: u.cacheRead, CacheWriteInputTokens: u.cacheWrite,
		OutputTokens: u.output, ReasoningOutputTokens: u.thinking,
	})
}
