package messages

import (
	"cmp"
	"strings"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

// The types of block that Spindle takes. Any other holds its place and is passed over.
const (
	typeText     = "text"
	typeThinking = "thinking"
	typeRedacted = "redacted_thinking"
	typeToolUse  = "tool_use"
)

// A slot gathers one block of a response.
type slot struct {
	place int32
	// index is as the provider wrote it, and empty if it wrote none.
	index, kind string
	// text is what the deltas have given, and input is what a call had at its start.
	text            strings.Builder
	id, name, input string
	signature, data string
	sources         []*spindlev1.WebSource
	stopped, whole  bool
}

func (s *slot) arguments() string { return wire.OrEmptyObject(cmp.Or(s.text.String(), s.input)) }

// neutral returns the block in the sampler's own form, or nil if it has none.
// The opaque data of thinking is the whole block, as it is to go back.
func (s *slot) neutral(origin string) *samplerv1.Item {
	reasoning, block := &spindlev1.Reasoning{}, map[string]string{"type": s.kind}
	switch text := s.text.String(); {
	case s.kind == typeText && text != "":
		item := wire.Message(spindlev1.Role_ROLE_ASSISTANT, text)
		item.GetMessage().Sources = s.sources
		return item
	case s.kind == typeToolUse:
		return wire.Call(s.id, s.name, s.arguments())
	case s.kind == typeThinking:
		if block["thinking"], block["signature"] = text, s.signature; text != "" {
			reasoning.Summary = []string{text}
		}
	case s.kind == typeRedacted:
		block["data"] = s.data
	default:
		return nil
	}
	reasoning.Opaque = &spindlev1.Opaque{Origin: origin, Data: wire.JSON(block)}
	return wire.Reasoning(reasoning)
}
