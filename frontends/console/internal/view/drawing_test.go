package view

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestALongWaterfallKeepsItsLongestBarsAndThoseThatGoOn(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	w := &Waterfall{Waterfall: wording.Waterfall{Length: time.Hour}}
	w.Bars = []wording.Bar{{Span: &spindlev1.Span{}}}
	want := []time.Duration{0}
	for i := range time.Duration(2000) {
		bar := wording.Bar{Span: &spindlev1.Span{EndTime: timestamppb.Now()}, From: i + 1, Length: i * 7 % 2000}
		if w.Bars = append(w.Bars, bar); bar.Length > 2000-maxBars {
			want = append(want, bar.From)
		}
	}
	var got []time.Duration
	for _, bar := range w.Drawn() {
		got = append(got, bar.From)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the bars begin at %d, want %d", got, want)
	}
	if w.Whole = true; len(w.Drawn()) != len(w.Bars) {
		t.Errorf("the whole has %d bars", len(w.Drawn()))
	}
}

func TestAPlotStaysInItsFrameAndHasFewTicks(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		columns, amounts := make([]column, rapid.IntRange(1, 90).Draw(t, "columns")), rapid.Int64Range(0, rapid.Int64Range(0, 1e17).Draw(t, "most"))
		for i := range columns {
			if rapid.Bool().Draw(t, "filled") {
				columns[i].values = []value{{amount: amounts.Draw(t, "a")}, {amount: amounts.Draw(t, "b")}}
			}
		}
		u := []unit{milliseconds, nanoUSD, things}[rapid.IntRange(0, 2).Draw(t, "unit")]
		p := newPlot("", u, style(rapid.IntRange(0, 1).Draw(t, "style")), columns, nil)
		if len(p.YTicks) < 2 || len(p.YTicks) > ticksPerAxis+1 || len(p.XTicks) > labelledColumns {
			t.Fatalf("the ticks are %v and %v", p.XTicks, p.YTicks)
		}
		share := func(place string) float64 {
			number, err := strconv.ParseFloat(strings.TrimSuffix(place, "%"), 64)
			if err != nil || number < 0 {
				t.Fatalf("a place is %q", place)
			}
			return number
		}
		for _, shape := range p.Lines {
			share(shape.Y)
		}
		for _, box := range p.Boxes {
			if max(share(box.X)+share(box.X2), share(box.Y)+share(box.Y2)) > 100.002 {
				t.Fatalf("%v is outside", box)
			}
		}
	})
}

func TestADiffKeepsEveryByte(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		diff := rapid.StringOf(rapid.SampledFrom([]rune("+-@ a\n\ré"))).Draw(t, "diff")
		var joined strings.Builder
		for _, run := range hunksOf(diff) {
			joined.WriteString(run.Text)
		}
		if joined.String() != diff {
			t.Fatalf("it became %q", joined.String())
		}
	})
}
