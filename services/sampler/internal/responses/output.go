package responses

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/services/sampler/internal/wire"
)

// An output puts a response's items in order, and gives each out once it and all before it are whole.
type output struct {
	origin string
	out    *wire.Batch
	// waiting is sorted by place, and all of it comes after given.
	given, waiting []*slot
}

// open makes a slot at the provider's index if that is free, and otherwise at the end.
func (o *output) open(kind string, index int) *slot {
	s := &slot{outputItem: outputItem{kind: kind}, place: int32(index), index: index}
	at, taken := slices.BinarySearchFunc(o.waiting, s.place, func(s *slot, place int32) int { return int(s.place - place) })
	if taken || index < len(o.given) {
		at, s.place = len(o.waiting), int32(len(o.given))
		if at > 0 {
			s.place = o.waiting[at-1].place + 1
		}
	}
	o.waiting = slices.Insert(o.waiting, at, s)
	return s
}

func (o *output) full() bool { return len(o.given)+len(o.waiting) > wire.MaxItems }

func unfinished(s *slot) bool { return !s.done }

// streaming returns the slot that a delta belongs to, or nil if that item is already whole.
func (o *output) streaming(about *outputItem, index int) *slot {
	if s := bestFit(o.waiting, about, index, unfinished); s != nil {
		return s
	}
	if o.anyDone(func(s *slot) bool { return same(s.id, about.id) && (index == noIndex || index == s.index) }) {
		return nil
	}
	s := o.open(about.kind, index)
	s.id = about.id
	return s
}

func (o *output) anyDone(matches func(*slot) bool) bool {
	return slices.ContainsFunc(o.given, matches) ||
		slices.ContainsFunc(o.waiting, func(s *slot) bool { return s.done && matches(s) })
}

func (o *output) added(item outputItem, index int) {
	s := bestFit(o.waiting, &item, index, func(s *slot) bool {
		repeated := !differ(s.id, item.id) && s.index == index && (same(s.id, item.id) || same(s.callID, item.callID))
		return !s.done && (!s.announced || repeated)
	})
	if s == nil {
		s = o.open(item.kind, index)
	}
	s.update(item)
	switch neutral := s.neutral(o.origin); {
	case neutral == nil:
		s.done = true
	case !s.announced:
		o.out.Added(s.place, neutral)
	}
	s.announced = true
}

func (o *output) done(item outputItem, index int) {
	s := bestFit(o.waiting, &item, index, unfinished)
	if s == nil {
		if o.anyDone(func(s *slot) bool { return s.fit(&item, index) > 0 && s.saysTheSame(&item) }) {
			return
		}
		s = o.open(item.kind, index)
	}
	s.finish(item)
	for len(o.waiting) > 0 && o.waiting[0].done && int(o.waiting[0].place) == len(o.given) {
		o.giveNext()
	}
}

func (o *output) giveNext() {
	s := o.waiting[0]
	if neutral := s.neutral(o.origin); neutral != nil {
		o.out.Done(s.place, neutral)
	}
	o.given, o.waiting = append(o.given, s), o.waiting[1:]
}

// settle gives out the rest when the response has completed. Its list of
// output may repeat what was streamed, add to it, or be empty.
func (o *output) settle(listed []gjson.Result) error {
	if len(listed) > wire.MaxItems {
		return wire.ErrTooManyItems
	}
	items := make([]outputItem, len(listed))
	for i, raw := range listed {
		items[i] = parseItem(raw)
	}
	for i, s := range o.pair(items) {
		switch {
		case s == nil && items[i].kind == typeReasoning && i < len(o.given):
			// What it led to has been given out, and reasoning cannot stand without that.
		case s == nil:
			o.open(items[i].kind, i).finish(items[i])
		case !s.done:
			s.finish(items[i])
		}
	}
	for len(o.waiting) > 0 {
		s := o.waiting[0]
		if !s.done && !s.cutShort {
			s.finish(outputItem{})
		}
		if s.isCall() && (s.cutShort || s.name == "" && !s.announced && s.callID == "") {
			return wire.ErrHalfCall
		}
		o.giveNext()
	}
	return nil
}

// pair finds the slot, if any, that each listed item was streamed in: by id
// where it can, and otherwise by content, since some gateways list new ids.
func (o *output) pair(items []outputItem) []*slot {
	free, paired := slices.Concat(o.given, o.waiting), make([]*slot, len(items))
	for _, matches := range []func(*slot, *outputItem) bool{
		func(s *slot, item *outputItem) bool {
			return same(s.callID, item.callID) || same(s.id, item.id) && !differ(s.callID, item.callID)
		},
		func(s *slot, item *outputItem) bool { return s.done && s.saysTheSame(item) },
		func(s *slot, item *outputItem) bool {
			return !differ(s.callID, item.callID) || !s.done && s.name == item.name
		},
	} {
		for i := range items {
			if paired[i] != nil {
				continue
			}
			if at := slices.IndexFunc(free, func(s *slot) bool { return s.kind == items[i].kind && matches(s, &items[i]) }); at >= 0 {
				paired[i] = free[at]
				free = slices.Delete(free, at, at+1)
			}
		}
	}
	return paired
}
