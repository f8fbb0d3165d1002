package wording

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/internal/enum"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// maxIndent is as deep as a script's call's question.
const maxIndent = 2

// A Waterfall is a timeline that is ready to be drawn. Its times count from when the turn's input was accepted.
type Waterfall struct {
	Length time.Duration
	Bars   []Bar
	Marks  []Mark
}

// A Bar is a span, which may still go on.
type Bar struct {
	*spindlev1.Span
	Label string
	// Indent counts the calls that it is a part of.
	Indent       int
	From, Length time.Duration
}

// A Mark is a moment.
type Mark struct {
	Label string
	At    time.Duration
	// Ms is the same moment as the profile gives it, without the wait in the queue.
	Ms int64
}

// WaterfallOf keeps everything within the turn, whatever the clocks of its nodes said.
func WaterfallOf(timeline *spindlev1.Timeline) Waterfall {
	turn := timeline.GetTurn()
	origin := turn.GetCreateTime().AsTime()
	w := Waterfall{Length: max(timeline.GetEndTime().AsTime().Sub(origin), time.Millisecond)}
	offset := func(at *timestamppb.Timestamp) time.Duration { return min(max(at.AsTime().Sub(origin), 0), w.Length) }
	indents := map[string]int{"": -1}
	for _, span := range timeline.GetSpans() {
		bar := Bar{Span: span, Label: spanLabel(span), From: offset(span.GetStartTime()), Indent: min(indents[span.GetParentCallId()]+1, maxIndent)}
		bar.Length = max(offset(cmp.Or(span.GetEndTime(), timeline.GetEndTime()))-bar.From, 0)
		if w.Bars = append(w.Bars, bar); span.GetCallId() != "" {
			indents[span.GetCallId()] = bar.Indent
		}
	}
	mark := func(label string, at *timestamppb.Timestamp) {
		if at != nil {
			w.Marks = append(w.Marks, Mark{label, offset(at), at.AsTime().Sub(turn.GetStartTime().AsTime()).Milliseconds()})
		}
	}
	mark("first token", timeline.GetFirstTokenTime())
	mark("first message", timeline.GetFirstMessageTime())
	return w
}

func spanLabel(span *spindlev1.Span) string {
	switch span.GetKind() {
	case spindlev1.SpanKind_SPAN_KIND_TOOL:
		return span.GetName()
	case spindlev1.SpanKind_SPAN_KIND_SAMPLE:
		return fmt.Sprint("step ", span.GetStep())
	}
	return strings.TrimSpace(enum.Words(span.GetKind()) + " " + span.GetName())
}
