package view

import (
	"cmp"
	"slices"
	"time"

	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// maxBars keeps the page of a long turn quick.
const maxBars = 100

// Waterfall is one turn's.
type Waterfall struct {
	wording.Waterfall
	ThreadID string
	Timeline *spindlev1.Timeline
	// Whole asks for every bar.
	Whole bool
}

// Drawn returns the bars in their order. Of too many, it keeps those that go on and the longest, which are why the turn is slow.
func (w *Waterfall) Drawn() []wording.Bar {
	if w.Whole || len(w.Bars) <= maxBars {
		return w.Bars
	}
	weight := func(i int) time.Duration {
		if w.Bars[i].GetEndTime() == nil {
			return w.Length + w.Bars[i].Length
		}
		return w.Bars[i].Length
	}
	places := make([]int, len(w.Bars))
	for i := range places {
		places[i] = i
	}
	slices.SortStableFunc(places, func(a, b int) int { return cmp.Compare(weight(b), weight(a)) })
	slices.Sort(places[:maxBars])
	drawn := make([]wording.Bar, maxBars)
	for i := range drawn {
		drawn[i] = w.Bars[places[i]]
	}
	return drawn
}

// Place returns a time as a share of the turn. Even the shortest span is wide enough to be seen.
func (w *Waterfall) Place(at time.Duration) string {
	return percent(int64(min(max(at, 0), w.Length-w.Length/150)), int64(w.Length))
}

// Width is Place for a span's length.
func (w *Waterfall) Width(length time.Duration) string {
	return percent(int64(max(length, w.Length/150)), int64(w.Length))
}

// Ticks returns those of the time axis.
func (w *Waterfall) Ticks() (ticks []Tick) {
	length := w.Length.Milliseconds()
	for at, step := int64(0), timeStep(length); at <= length; at += step {
		ticks = append(ticks, Tick{percent(at, length), wording.Duration(at)})
	}
	return ticks
}

// A Slice is a part of a bar, or a line of a legend.
type Slice struct {
	Name, Amount string
	Colour       int
	From, Width  string
}

func bucketsOf(profile *spindlev1.Profile) (parts []Slice) {
	var passed int64
	for i, bucket := range wording.Buckets(profile) {
		parts = append(parts, Slice{bucket.Name, wording.Duration(bucket.Ms), i, percent(passed, profile.GetDurationMs()), percent(bucket.Ms, profile.GetDurationMs())})
		passed += bucket.Ms
	}
	return parts
}
