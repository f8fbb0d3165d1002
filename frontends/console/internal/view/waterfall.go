package view

import (
	"math"
	"time"

	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// ticksPerAxis is the most that an axis has, beside zero.
const ticksPerAxis = 4

// Waterfall is one turn's.
type Waterfall struct {
	wording.Waterfall
	ThreadID string
	Timeline *spindlev1.Timeline
}

// A Tick is a place on an axis.
type Tick struct{ At, Label string }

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

// roundStep returns the least of 1, 2, 5, 10 and so on with which ticksPerAxis reach a value.
func roundStep(most int64) int64 {
	least := max(float64(most)/ticksPerAxis, 1)
	magnitude := math.Pow(10, math.Floor(math.Log10(least)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*magnitude >= least {
			return int64(factor * magnitude)
		}
	}
	return int64(10 * magnitude)
}

// timeStep is roundStep for milliseconds, in whole minutes once it comes to those.
func timeStep(ms int64) int64 {
	const minute = 60_000
	if ms > 2*minute {
		return roundStep(ms/minute+1) * minute
	}
	return roundStep(ms)
}

// A Slice is a part of a bar. Its index gives it its colour.
type Slice struct {
	Name, Amount string
	From, Width  string
}

func bucketsOf(profile *spindlev1.Profile) (slices []Slice) {
	var passed int64
	for _, bucket := range wording.Buckets(profile) {
		slices = append(slices, Slice{bucket.Name, wording.Duration(bucket.Ms), percent(passed, profile.GetDurationMs()), percent(bucket.Ms, profile.GetDurationMs())})
		passed += bucket.Ms
	}
	return slices
}
