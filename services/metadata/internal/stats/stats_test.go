package stats

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestPercentilesAreWithinTheStatedBound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.Int64Range(0, maxValue), 1, 300).Draw(t, "values")
		var halves [2]histogram
		var sum int64
		for i, value := range values {
			halves[i%2].add(value)
			sum += value
		}
		whole := &halves[0]
		whole.merge(&reader{data: halves[1].appendTo(nil)}, 1)
		if whole.count != int64(len(values)) || whole.sum != sum {
			t.Fatalf("%d values add up to %d, want %d and %d", whole.count, whole.sum, len(values), sum)
		}
		slices.Sort(values)
		for percent := 1; percent <= 100; percent++ {
			got, exact := whole.percentile(int64(percent)), values[(len(values)*percent+99)/100-1]
			if off := math.Abs(float64(got - exact)); off > 0.016*float64(exact) || exact < 64 && off > 0 {
				t.Fatalf("p%d is %d, and exactly %d", percent, got, exact)
			}
		}
	})
}

// Each of a fact's numbers is given its own value, and must come out under its own name.
func TestEachMeasureIsTheFactsFieldOfThatName(t *testing.T) {
	fact := &spindlev1.TurnFact{
		StartTime: timestamppb.Now(), Profile: &spindlev1.Profile{}, Usage: &spindlev1.Usage{}, Spend: &spindlev1.Spend{},
		Tools: []*spindlev1.ToolUsage{{Calls: 100, Failures: 200, DurationMs: 300}, {Calls: 1, Failures: 2, DurationMs: 3}},
	}
	want, next := map[protoreflect.Name]int64{"tool_calls": 101, "tool_failures": 202, "tool_ms": 303}, int64(0)
	for _, part := range []protoreflect.Message{fact.GetProfile().ProtoReflect(), fact.GetUsage().ProtoReflect(), fact.GetSpend().ProtoReflect()} {
		for i := range part.Descriptor().Fields().Len() {
			field := part.Descriptor().Fields().Get(i)
			if next++; field.Kind() == protoreflect.Int32Kind {
				part.Set(field, protoreflect.ValueOfInt32(int32(next)))
			} else if field.Kind() == protoreflect.Int64Kind {
				part.Set(field, protoreflect.ValueOfInt64(next))
			}
			want[field.Name()] = next
		}
	}
	var sum summary
	sum.add(new(sampleOf(fact, fact.GetTools()...)))
	described := sum.describe().ProtoReflect()
	for i := 1; i < described.Descriptor().Fields().Len(); i++ {
		field := described.Descriptor().Fields().Get(i)
		if got := described.Get(field).Message().Interface().(*spindlev1.Distribution); got.GetSum() != want[field.Name()] || got.GetCount() != 1 {
			t.Errorf("%s is %v, want %d", field.Name(), got, want[field.Name()])
		}
	}
}

func TestATurnCountsOnlyForWhatItHas(t *testing.T) {
	var sum summary
	sum.add(new(sampleOf(&spindlev1.TurnFact{Profile: &spindlev1.Profile{QueueWaitMs: 7}})))
	sum.add(new(sampleOf(&spindlev1.TurnFact{StartTime: timestamppb.Now(), Usage: &spindlev1.Usage{InputTokens: math.MaxInt64, OutputTokens: -5}})))
	m := sum.describe()
	got := []int64{
		m.GetTurns(), m.GetQueueWaitMs().GetCount(), m.GetDurationMs().GetCount(), m.GetTimeToFirstTokenMs().GetCount(), m.GetTimeToFirstMessageMs().GetCount(),
		m.GetInputTokens().GetSum(), m.GetOutputTokens().GetSum(),
	}
	if want := []int64{2, 2, 1, 0, 0, maxValue, 0}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestADamagedCellIsAnErrorOrNothingWorse(t *testing.T) {
	var cube Cube
	cube.AddFact(uuid.Nil, &spindlev1.TurnFact{Model: "m", StartTime: timestamppb.Now(), Profile: &spindlev1.Profile{DurationMs: 1 << 20}})
	whole := cube.Take()[0].Data
	if err := cube.AddCell(Cell{Data: whole[:len(whole)-1]}); err == nil {
		t.Error("a cut cell was taken")
	}
	rapid.Check(t, func(t *rapid.T) {
		data := slices.Concat(whole[:rapid.IntRange(0, len(whole)).Draw(t, "kept")], rapid.SliceOf(rapid.Byte()).Draw(t, "rest"))
		_ = new(Cube).AddCell(Cell{Data: data}) // It must not panic, nor take much memory.
	})
}

func TestAPlanTakesTheCoarsestCurrentCells(t *testing.T) {
	at := func(day, hour, minute int) time.Time { return time.Date(2026, 3, day, hour, minute, 0, 0, time.UTC) }
	query, _ := Parse(&spindlev1.GetStatsRequest{Since: timestamppb.New(at(1, 21, 30))})
	got := query.Plan([]Piece{{Span: Day, Since: at(4, 0, 0)}, {Span: Hour, Since: at(9, 5, 0)}, {Span: Hour, Since: at(9, 6, 0)}})
	want := []Piece{
		{Single, at(1, 21, 30), at(1, 22, 0)},
		{Hour, at(1, 22, 0), at(2, 0, 0)},
		{Day, at(2, 0, 0), at(4, 0, 0)},
		{Hour, at(4, 0, 0), at(5, 0, 0)},
		{Day, at(5, 0, 0), at(9, 0, 0)},
		{Hour, at(9, 0, 0), at(9, 5, 0)},
		{Single, at(9, 5, 0), at(9, 7, 0)},
		{Hour, at(9, 7, 0), at(10, 0, 0)},
		{Day, at(10, 0, 0), endOfTime},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestARequestThatMakesNoSenseIsToldWhy(t *testing.T) {
	for want, request := range map[string]*spindlev1.GetStatsRequest{
		`"colour" is not a dimension: use`: {GroupBy: []string{"colour"}},
		`"label:" is not a dimension`:      {Where: []string{"label:=x"}},
		"must be DIMENSION=VALUE":          {Where: []string{"model"}},
		"two conditions":                   {Where: []string{"model=a", "model=b"}},
		"use completed, failed":            {Where: []string{"outcome=ok"}},
		"group by error":                   {Where: []string{"error=RATE_LIMITED"}},
		"the request's tenant":             {Where: []string{"tenant=a"}},
		"since must be before until":       {Since: &timestamppb.Timestamp{Seconds: 5}, Until: &timestamppb.Timestamp{Seconds: 5}},
		"from the year 1":                  {Until: &timestamppb.Timestamp{Seconds: math.MaxInt64}},
	} {
		if _, err := Parse(request); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", request, err, want)
		}
	}
}
