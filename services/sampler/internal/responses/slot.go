package responses

import (
	"slices"
	"strings"

	"github.com/spindle/spindle/services/sampler/internal/wire"
)

// A slot gathers one item of a response from the events that are about it.
type slot struct {
	outputItem

	// place is where the item stands in the output, and index is where the provider said it does.
	place int32
	index int
	// announced is set once the provider has described the item, and done once it is whole.
	announced, done bool

	textDeltas, summaryDeltas, contentDeltas deltas
}

// deltas is streamed text, in parts.
type deltas struct {
	text []byte
	// starts has where each part begins in text, and part is the provider's number for the last.
	starts []int
	part   int
}

// begun reports whether a part has any text yet.
func (d *deltas) begun(part int) bool { return len(d.starts) > 0 && d.part == part }

// add reports whether the text starts a part that follows another.
func (d *deltas) add(part int, text string) (follows bool) {
	if text != "" && !d.begun(part) {
		follows = len(d.starts) > 0
		d.starts, d.part = append(d.starts, len(d.text)), part
	}
	d.text = append(d.text, text...)
	return follows
}

func (d *deltas) parts() []string {
	parts, end := make([]string, len(d.starts)), len(d.text)
	for i, start := range slices.Backward(d.starts) {
		parts[i], end = string(d.text[start:end]), start
	}
	return parts
}

// finish completes the item from its deltas, and then from the provider's last word on it.
func (s *slot) finish(last outputItem) {
	s.update(outputItem{
		text:    strings.Join(s.textDeltas.parts(), ""),
		summary: s.summaryDeltas.parts(),
		content: s.contentDeltas.parts(),
	})
	s.update(last)
	if s.kind == typeFunctionCall {
		s.text = wire.OrEmptyObject(s.text)
	}
	s.done = !s.cutShort
}

// fit scores how surely an event is about this slot; 0 means that it is not.
// Servers omit, repeat and even change both ids and indexes, so neither decides alone.
func (s *slot) fit(about *outputItem, index int) int {
	if s.kind != about.kind || differ(s.callID, about.callID) {
		return 0
	}
	score := 0
	if same(s.id, about.id) || same(s.callID, about.callID) {
		score += 4
	}
	if index != noIndex && index == s.index {
		score += 2
	}
	if !differ(s.id, about.id) && (index == noIndex || s.index == noIndex) {
		score++
	}
	return score
}

func same(a, b string) bool   { return a != "" && a == b }
func differ(a, b string) bool { return a != "" && b != "" && a != b }

// bestFit returns the slot that fits best among those that qualify, or nil.
// Of two that fit as well, it returns the later.
func bestFit(slots []*slot, about *outputItem, index int, qualifies func(*slot) bool) *slot {
	var best *slot
	bestScore := 1
	for _, s := range slots {
		if !qualifies(s) {
			continue
		}
		if score := s.fit(about, index); score >= bestScore {
			best, bestScore = s, score
		}
	}
	return best
}
