package view

import (
	"cmp"
	"slices"
	"time"

	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// maxGroups is how many rows the table has. Those with the most turns are kept.
const maxGroups = 50

// A Period is a number of intervals, of which the last is the present one.
type Period struct {
	Key, Name string
	Interval  spindlev1.StatsInterval
	Step      time.Duration
	Count     int
}

// Since returns its start.
func (p Period) Since(now time.Time) time.Time {
	return now.UTC().Truncate(p.Step).Add(-time.Duration(p.Count-1) * p.Step)
}

// Charts is the page of statistics. Timed has them by interval, and Grouped by the dimension By.
type Charts struct {
	Periods        []Period
	Period         Period
	Since          time.Time
	By, Where      string
	Everyone       bool
	Timed, Grouped *spindlev1.Stats
}

// Dimensions returns those that are offered, and the chosen one.
func (c Charts) Dimensions() []string {
	offered := []string{"model", "agent", "outcome", "error", "tool", "provider", "tenant"}
	if !slices.Contains(offered, c.By) {
		return append(offered, c.By)
	}
	return offered
}

// Groups returns the table's rows.
func (c Charts) Groups() []*spindlev1.StatsRow {
	rows := slices.SortedStableFunc(slices.Values(c.Grouped.GetRows()), func(a, b *spindlev1.StatsRow) int {
		return cmp.Compare(b.GetMeasures().GetTurns(), a.GetMeasures().GetTurns())
	})
	return rows[:min(len(rows), maxGroups)]
}

// Cached returns the share of input tokens that a cache served.
func (c Charts) Cached() string { return wording.CacheHits(c.Timed.GetTotal()) }

// Plots returns the charts, in the page's order.
func (c Charts) Plots() []Plot {
	type measures = *spindlev1.Measures
	percentiles := func(title string, of func(measures) *spindlev1.Distribution) Plot {
		return c.plot(title, milliseconds, lines, func(m measures) []value {
			if of(m).GetCount() == 0 {
				return nil
			}
			return []value{{"median", 1, of(m).GetP50()}, {"95th percentile", 3, of(m).GetP95()}}
		})
	}
	return []Plot{
		percentiles("A turn's duration", measures.GetDurationMs),
		percentiles("Time to the first token", measures.GetTimeToFirstTokenMs),
		percentiles("Time to the first message", measures.GetTimeToFirstMessageMs),
		percentiles("Wait in the queue", measures.GetQueueWaitMs),
		c.plot("Where a mean turn's time goes", milliseconds, stacks, func(m measures) (values []value) {
			for i, bucket := range wording.Buckets(wording.MeanProfile(m)) {
				values = append(values, value{bucket.Name, i, bucket.Ms})
			}
			return values
		}),
		c.plot("Spend", nanoUSD, stacks, func(m measures) []value { return []value{{"at the catalog's prices", 2, m.GetNanoUsd().GetSum()}} }),
		c.plot("Turns", things, stacks, func(m measures) []value { return []value{{"turns", 1, m.GetTurns()}} }),
		c.plot("Tokens", things, stacks, func(m measures) []value {
			cached := m.GetCachedInputTokens().GetSum()
			return []value{{"cached input", 5, cached}, {"other input", 1, m.GetInputTokens().GetSum() - cached}, {"output", 0, m.GetOutputTokens().GetSum()}}
		}),
	}
}

func (c Charts) plot(title string, u unit, style style, read func(*spindlev1.Measures) []value) Plot {
	layout := "15:04"
	if c.Period.Step > time.Hour {
		layout = "2 Jan"
	}
	columns := make([]column, c.Period.Count)
	for i := range columns {
		columns[i].label = c.Since.Add(time.Duration(i) * c.Period.Step).Format(layout)
	}
	for _, row := range c.Timed.GetRows() {
		if i := int(row.GetTime().AsTime().Sub(c.Since) / c.Period.Step); i >= 0 && i < len(columns) {
			columns[i].values = read(row.GetMeasures())
		}
	}
	return newPlot(title, u, style, columns, read(c.Timed.GetTotal()))
}
