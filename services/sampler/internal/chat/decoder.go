package chat

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/sse"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

// A response has at most one reasoning item and one message, and then its calls.
const (
	reasoningPlace = iota
	messagePlace
	firstCallPlace
)

// A decoder gives items out only at the end, since nothing before that says that one is whole.
type decoder struct {
	origin string
	out    *wire.Batch

	thoughts thoughts
	message  strings.Builder
	// saying is set once the message has more than white space.
	saying bool
	calls  []*call
	finish string
	usage  *spindlev1.Usage
}

// NewDecoder implements wire.Format.
func (Format) NewDecoder(origin string, out *wire.Batch) wire.Decoder {
	return &decoder{origin: origin, out: out}
}

func (d *decoder) Decode(event sse.Event) (*wire.End, error) {
	data, err := wire.Payload(event)
	if errors.Is(err, wire.ErrEndedEarly) && d.finish != "" {
		return d.end()
	} else if data == "" {
		return nil, err
	}
	chunk := gjson.Parse(data)
	chunk.ForEach(func(key, value gjson.Result) bool {
		switch {
		case value.Type == gjson.Null:
		case key.Str == "choices":
			err = d.choice(value.Get("0"))
		case key.Str == "usage":
			d.usage = cmp.Or(wire.ReadUsage(value, "prompt_tokens", "completion_tokens"), d.usage)
		case key.Str == "error", key.Str == "object" && value.Str == "error":
			err = wire.ReadFault(chunk)
		case key.Str == "type" && (value.Str == "message_start" || strings.HasPrefix(value.Str, "response.")):
			err = wire.ErrOtherAPI
		}
		return err == nil
	})
	if len(d.calls)+len(d.thoughts.details)+len(d.thoughts.blocks) > wire.MaxItems {
		return nil, wire.ErrTooManyItems
	}
	return nil, err
}

func (d *decoder) choice(choice gjson.Result) (err error) {
	choice.ForEach(func(key, value gjson.Result) bool {
		switch {
		case key.Str == "delta":
			d.delta(value)
		case key.Str == "finish_reason":
			d.finish = cmp.Or(value.Str, d.finish)
		case key.Str == "error" && value.Type != gjson.Null:
			err = wire.ReadFault(choice)
		}
		return err == nil
	})
	return err
}

func (d *decoder) delta(delta gjson.Result) {
	var thought, thoughtField, said string
	var calls gjson.Result
	delta.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "content", "refusal":
			said += textOf(value)
		case "reasoning", "reasoning_content":
			// A server that has renamed the field sends the same text under both names.
			if thought == "" {
				thought, thoughtField = value.Str, key.Str
			}
		case "reasoning_details":
			d.thoughts.details.add(value)
		case "thinking_blocks":
			d.thoughts.blocks.add(value)
		case "tool_calls":
			calls = value
		}
		return true
	})
	if thought != "" {
		d.thoughts.field = thoughtField
		d.thoughts.text.WriteString(thought)
		d.out.Delta(reasoningPlace, spindlev1.DeltaKind_DELTA_KIND_REASONING, thought)
	}
	if said != "" {
		d.say(said)
	}
	for _, fragment := range calls.Array() {
		if len(d.calls) <= wire.MaxItems {
			d.addFragment(fragment)
		}
	}
}

// textOf takes a string, or a list of parts.
func textOf(content gjson.Result) string {
	if !content.IsArray() {
		return content.Str
	}
	var text strings.Builder
	for _, part := range content.Array() {
		text.WriteString(part.Get("text").Str)
	}
	return text.String()
}

// say holds white space back until words follow it, since many models put a little before their calls.
func (d *decoder) say(text string) {
	begun := d.saying
	d.message.WriteString(text)
	if d.saying = begun || strings.TrimSpace(text) != ""; !d.saying {
		return
	}
	if !begun {
		text = d.message.String()
	}
	d.out.Delta(messagePlace, spindlev1.DeltaKind_DELTA_KIND_MESSAGE, text)
}

// end lets the content decide what happens next, unless the reason says that it is not whole.
func (d *decoder) end() (*wire.End, error) {
	switch d.finish {
	case "length", "model_length":
		return nil, wire.Incomplete("max_output_tokens", d.usage)
	case "content_filter", "error", "abort", "insufficient_system_resource":
		return nil, wire.Incomplete(d.finish, d.usage)
	}
	if slices.ContainsFunc(d.calls, func(c *call) bool { return c.id == "" && c.name == "" }) {
		return nil, wire.ErrHalfCall
	}
	if !d.thoughts.isEmpty() {
		d.out.Done(reasoningPlace, d.thoughts.item(d.origin))
	}
	if d.saying {
		d.out.Done(messagePlace, wire.Message(spindlev1.Role_ROLE_ASSISTANT, d.message.String()))
	}
	for i, c := range d.calls {
		d.out.Done(int32(firstCallPlace+i), wire.Call(c.id, c.name, wire.OrEmptyObject(c.arguments.String())))
	}
	return &wire.End{Usage: d.usage}, nil
}
