package terminal

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	longestStatsBar, shortestStatsBar = 30, 8
	maxGroupBytes                     = 48
)

// Stats shows the answer to a request: an overview of all its turns or, if it has groups or intervals, a row for each.
func Stats(out io.Writer, look Look, request *spindlev1.GetStatsRequest, stats *spindlev1.Stats) error {
	p, total := &page{out: bufio.NewWriter(out), look: look}, stats.GetTotal()
	p.line(span{Bold, wording.Plural(total.GetTurns(), "turn")}, span{Dim, period(request)})
	if total.GetTurns() == 0 {
		return p.out.Flush()
	}
	p.line(span{Plain, totals(total)})
	if total.GetNanoUsd().GetSum() == 0 && total.GetInputTokens().GetSum() > 0 {
		p.line(span{Dim, "To see a cost, give the models prices in the configuration."})
	}
	p.line()
	if len(request.GetGroupBy()) == 0 && request.GetInterval() == spindlev1.StatsInterval_STATS_INTERVAL_UNSPECIFIED {
		overview(total).show(p)
	} else {
		groups(request, stats.GetRows()).show(p)
	}
	p.line()
	p.line(span{Dim, "A turn's time, on average"})
	showBar(p, buckets(wording.MeanProfile(total)))
	return p.out.Flush()
}

func period(request *spindlev1.GetStatsRequest) (said string) {
	const layout = "2006-01-02 15:04"
	if since := request.GetSince(); since != nil {
		said += " from " + since.AsTime().Format(layout)
	}
	if until := request.GetUntil(); until != nil {
		said += " to " + until.AsTime().Format(layout)
	}
	if said != "" {
		said += " UTC"
	}
	return said
}

func totals(m *spindlev1.Measures) string {
	return fmt.Sprintf("%s · tokens: %s in (%s cached), %s out · %s (%s retried)", wording.Dollars(m.GetNanoUsd().GetSum()),
		wording.Count(m.GetInputTokens().GetSum()), wording.CacheHits(m), wording.Count(m.GetOutputTokens().GetSum()),
		wording.Plural(m.GetSamplingRequestCount().GetSum(), "model request"), wording.Count(m.GetSamplingRetryCount().GetSum()))
}

// A chart is a table with a bar after each row. Its first columns are names, and the rest numbers.
type chart struct {
	headings   []string
	names      int
	barHeading string
	rows       []chartRow
}

type chartRow struct {
	cells []string
	bar   []bucket
}

func plainBar(length int64) []bucket { return []bucket{{ms: length, style: Blue, letter: "#"}} }

func (c chart) show(p *page) {
	widths, longest := make([]int, len(c.headings)), int64(1)
	for _, row := range append(c.rows, chartRow{cells: c.headings}) {
		for i, cell := range row.cells {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
		longest = max(longest, timeIn(row.bar))
	}
	line := func(cells []string) (line string) {
		for i, cell := range cells {
			if i < c.names {
				line += fmt.Sprintf("%-*s  ", widths[i], cell)
			} else {
				line += fmt.Sprintf("%*s  ", widths[i], cell)
			}
		}
		return line
	}
	room := longestStatsBar
	if p.look.Width > 0 {
		room = min(room, max(p.look.Width-utf8.RuneCountInString(line(c.headings)), shortestStatsBar))
	}
	p.line(span{Dim, line(c.headings) + c.barHeading})
	for _, row := range c.rows {
		cells := int64(float64(timeIn(row.bar))/float64(longest)*float64(room) + 0.5)
		p.line(append([]span{{Plain, line(row.cells)}}, stack(p.look, row.bar, cells)...)...)
	}
}

// percentile is empty for a measure that no turn has.
func percentile(d *spindlev1.Distribution, value int64) string {
	if d.GetCount() == 0 {
		return "-"
	}
	return wording.Duration(value)
}

func overview(m *spindlev1.Measures) chart {
	c := chart{headings: []string{"", "P50", "P90", "P99", "MAX"}, names: 1, barHeading: "P90"}
	add := func(name string, d *spindlev1.Distribution) {
		c.rows = append(c.rows, chartRow{
			[]string{name, percentile(d, d.GetP50()), percentile(d, d.GetP90()), percentile(d, d.GetP99()), percentile(d, d.GetMax())}, plainBar(d.GetP90()),
		})
	}
	add("queue wait", m.GetQueueWaitMs())
	add("first token", m.GetTimeToFirstTokenMs())
	add("first message", m.GetTimeToFirstMessageMs())
	add("whole turn", m.GetDurationMs())
	add("  preparing", m.GetBeforeFirstSamplingMs())
	add("  model", m.GetSamplingMs())
	add("  tools", m.GetToolBlockingMs())
	add("  between steps", m.GetBetweenSamplingOverheadMs())
	add("  compaction", m.GetCompactionMs())
	add("  finishing", m.GetAfterLastSamplingMs())
	return c
}

// groups puts the busiest first, within each interval.
func groups(request *spindlev1.GetStatsRequest, rows []*spindlev1.StatsRow) chart {
	var c chart
	timed := request.GetInterval() != spindlev1.StatsInterval_STATS_INTERVAL_UNSPECIFIED
	if timed {
		c.headings = []string{"FROM"}
	}
	for _, dimension := range request.GetGroupBy() {
		c.headings = append(c.headings, strings.ToUpper(strings.TrimPrefix(dimension, "label:")))
	}
	c.names = len(c.headings)
	headings, describe := []string{"TURNS", "TTFT P50", "TURN P50", "P99", "TOKENS", "CACHED", "COST"}, describeTurns
	if c.barHeading = "TIME"; slices.Contains(request.GetGroupBy(), "tool") {
		headings, describe = []string{"TURNS", "CALLS", "FAILED", "A TURN P50", "P99", "IN ALL"}, describeCalls
	}
	c.headings = append(c.headings, headings...)
	for _, row := range slices.SortedStableFunc(slices.Values(rows), func(a, b *spindlev1.StatsRow) int {
		return cmp.Or(cmp.Compare(a.GetTime().GetSeconds(), b.GetTime().GetSeconds()), cmp.Compare(b.GetMeasures().GetTurns(), a.GetMeasures().GetTurns()))
	}) {
		var names []string
		if timed {
			names = []string{intervalName(request.GetInterval(), row.GetTime().AsTime())}
		}
		for _, value := range row.GetGroup() {
			names = append(names, cmp.Or(Harmless(text.Head(text.OneLine(value), maxGroupBytes)), "(none)"))
		}
		numbers, bar := describe(row.GetMeasures())
		c.rows = append(c.rows, chartRow{append(names, numbers...), bar})
	}
	return c
}

func intervalName(interval spindlev1.StatsInterval, start time.Time) string {
	if interval < spindlev1.StatsInterval_STATS_INTERVAL_DAY {
		return start.Format("2006-01-02 15:04")
	}
	return start.Format(time.DateOnly)
}

func describeTurns(m *spindlev1.Measures) ([]string, []bucket) {
	first, whole := m.GetTimeToFirstTokenMs(), m.GetDurationMs()
	tokens := strings.ReplaceAll(humanize.SIWithDigits(float64(m.GetInputTokens().GetSum()+m.GetOutputTokens().GetSum()), 1, ""), " ", "")
	return []string{
		wording.Count(m.GetTurns()), percentile(first, first.GetP50()), percentile(whole, whole.GetP50()), percentile(whole, whole.GetP99()),
		tokens, wording.CacheHits(m), wording.Dollars(m.GetNanoUsd().GetSum()),
	}, buckets(wording.MeanProfile(m))
}

func describeCalls(m *spindlev1.Measures) ([]string, []bucket) {
	took := m.GetToolMs()
	return []string{
		wording.Count(m.GetTurns()), wording.Count(m.GetToolCalls().GetSum()), wording.Count(m.GetToolFailures().GetSum()),
		percentile(took, took.GetP50()), percentile(took, took.GetP99()), wording.Duration(took.GetSum()),
	}, plainBar(took.GetSum())
}
