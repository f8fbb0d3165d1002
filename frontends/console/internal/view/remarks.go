package view

import (
	"cmp"
	"slices"
	"time"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// AddRemarks puts a timeline's remarks among a page's entries, where a live transcript had them.
// before is the Start of the page after this one, or zero for the newest. So each remark is on one page.
func (e *Entries) AddRemarks(timeline *spindlev1.Timeline, before time.Time) {
	rest := e.Entries
	if e.Entries = nil; e.Earlier != "" && len(rest) > 0 {
		if e.Start = rest[0].time(); !before.IsZero() && before.Before(e.Start) {
			e.Start = before
		}
	}
	for _, event := range timeline.GetRemarks() {
		at, entry := event.GetTime().AsTime(), Entry{Notice: NoticeOf(event), Check: event.GetCheckEnded()}
		inFooter := slices.ContainsFunc(timeline.GetTurn().GetChecks(), func(run *spindlev1.CheckRun) bool { return run.GetId() == entry.Check.GetId() })
		if inFooter || at.Before(e.Start) || !before.IsZero() && !at.Before(before) {
			continue
		}
		for len(rest) > 0 && !rest[0].time().After(at) {
			e.Entries, rest = append(e.Entries, rest[0]), rest[1:]
		}
		e.Entries = append(e.Entries, entry)
	}
	e.Entries = append(e.Entries, rest...)
}

func (e Entry) time() time.Time { return cmp.Or(e.Item, e.Result).GetEndTime().AsTime() }
