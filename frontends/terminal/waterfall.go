package terminal

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spindle/spindle/internal/enum"
	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	trackCells     = 40
	maxLabelBytes  = 28
	maxDetailBytes = 60
)

// Waterfall draws a turn's timeline, with one span to a line.
func Waterfall(out io.Writer, look Look, timeline *spindlev1.Timeline) error {
	w, r := wording.WaterfallOf(timeline), report{look: look}
	track := func(from, length time.Duration, fill string) string {
		first := min(int(trackCells*from.Seconds()/w.Length.Seconds()), trackCells-1)
		end := max(int(trackCells*(from+length).Seconds()/w.Length.Seconds()+0.5), first+1)
		return strings.Repeat("·", first) + strings.Repeat(fill, end-first) + strings.Repeat("·", trackCells-end)
	}
	var rows [][]string
	for _, bar := range w.Bars {
		fill := "█"
		if bar.GetFailed() {
			fill = "▒"
		}
		label := strings.Repeat("› ", bar.Indent) + text.Head(bar.Label, maxLabelBytes)
		rows = append(rows, []string{label, track(bar.From, bar.Length, fill), wording.Duration(bar.Length.Milliseconds()), text.Head(bar.GetDetail(), maxDetailBytes)})
	}
	for _, mark := range w.Marks {
		rows = append(rows, []string{mark.Label, track(mark.At, 0, "▲"), wording.Duration(mark.Ms)})
	}
	turn := timeline.GetTurn()
	r.heading(fmt.Sprintf("Turn %s: %s, %s", turn.GetId(), enum.Words(turn.GetStatus()), wording.Duration(w.Length.Milliseconds())))
	r.table(rows...)
	if omitted := timeline.GetOmittedSpans(); omitted > 0 {
		r.table([]string{"and " + wording.Plural(int64(omitted), "later span")})
	}
	for _, warning := range timeline.GetWarnings() {
		r.table([]string{"! " + warning})
	}
	_, err := r.page.WriteTo(out)
	return err
}
