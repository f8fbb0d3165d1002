package view

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestEachRemarkIsInItsPlaceOnOnePage(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var items []Entry
		var want, got []string
		timeline := &spindlev1.Timeline{}
		for i, isItem := range rapid.SliceOf(rapid.Bool()).Draw(t, "log") {
			name, at := strconv.Itoa(i), &timestamppb.Timestamp{Seconds: int64(i)}
			if want = append(want, name); isItem {
				items = append(items, Entry{Item: &spindlev1.Item{Id: name, EndTime: at}})
			} else {
				timeline.Remarks = append(timeline.Remarks, &spindlev1.Event{Time: at, Kind: &spindlev1.Event_Warning{Warning: &spindlev1.Warning{Message: name}}})
			}
		}
		for before, more := (time.Time{}), true; more; {
			first := max(len(items)-rapid.IntRange(1, 4).Draw(t, "size"), 0)
			page := Entries{Entries: items[first:]}
			if items, more = items[:first], first > 0; more {
				page.Earlier = "token"
			}
			page.AddRemarks(timeline, before)
			for _, entry := range slices.Backward(page.Entries) {
				got = slices.Insert(got, 0, entry.ID()+entry.Notice.Text)
			}
			before = page.Start
		}
		if !slices.Equal(got, want) {
			t.Fatalf("the pages have %v", got)
		}
	})
}
