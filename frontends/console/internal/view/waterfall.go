package view

import (
	"time"

	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Waterfall is one turn's.
type Waterfall struct {
	wording.Waterfall
	ThreadID string
	Timeline *spindlev1.Timeline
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

func bucketsOf(profile *spindlev1.Profile) (slices []Slice) {
	var passed int64
	for i, bucket := range wording.Buckets(profile) {
		slices = append(slices, Slice{bucket.Name, wording.Duration(bucket.Ms), i, percent(passed, profile.GetDurationMs()), percent(bucket.Ms, profile.GetDurationMs())})
		passed += bucket.Ms
	}
	return slices
}
