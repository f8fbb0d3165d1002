package view

import (
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/spindle/spindle/internal/wording"
)

const (
	// ticksPerAxis is the most that an axis of amounts has, beside zero.
	ticksPerAxis    = 4
	labelledColumns = 7
)

// A unit says how its amounts are written, in full and on an axis, and where an axis has its ticks.
type unit struct {
	full, brief func(int64) string
	step        func(most int64) int64
}

var (
	milliseconds = unit{wording.Duration, wording.Duration, timeStep}
	nanoUSD      = unit{wording.Dollars, wording.Dollars, func(most int64) int64 { return max(roundStep(most), 1e5) }}
	things       = unit{wording.Count, func(n int64) string { return humanize.SIWithDigits(float64(n), 1, "") }, roundStep}
)

// roundStep returns the least of 1, 2, 5, 10 and so on with which ticksPerAxis reach an amount.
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

type style int

const (
	lines style = iota
	stacks
)

// A column is one interval. All that have values have the same series.
type column struct {
	label  string
	values []value
}

type value struct {
	series string
	colour int
	amount int64
}

// A Plot is a chart over time, with every place as a share of its width or height.
type Plot struct {
	Title          string
	XTicks, YTicks []Tick
	Boxes, Lines   []Shape
	// Tips lie over the columns, and say their values.
	Tips []Shape
	// Legend has each series' value for the whole period.
	Legend []Slice
}

// A Tick is a place on an axis.
type Tick struct{ At, Label string }

// A Shape is a box, whose second corner is its width and height, or a line.
type Shape struct {
	X, Y, X2, Y2 string
	Colour       int
	Text         string
}

func newPlot(title string, u unit, style style, columns []column, whole []value) Plot {
	p, top := Plot{Title: title}, highest(style, columns)
	step := u.step(top)
	top = max((top+step-1)/step, 1) * step
	for at := int64(0); at <= top; at += step {
		p.YTicks = append(p.YTicks, Tick{percent(top-at, top), u.brief(at)})
	}
	for _, v := range whole {
		p.Legend = append(p.Legend, Slice{Name: v.series, Colour: v.colour, Amount: u.full(v.amount)})
	}
	// Places across are in tenths of a column.
	across := func(tenths int) string { return percent(int64(tenths), int64(10*len(columns))) }
	for i, c := range columns {
		if (len(columns)-1-i)%((len(columns)+labelledColumns-1)/labelledColumns) == 0 {
			p.XTicks = append(p.XTicks, Tick{across(10*i + 5), c.label})
		}
		tip, stacked := []string{c.label + " UTC"}, int64(0)
		for j, v := range c.values {
			tip, stacked = append(tip, fmt.Sprint(v.series, ": ", u.full(v.amount))), stacked+v.amount
			line := Shape{X: across(10*i + 5), Y: percent(top-v.amount, top), Colour: v.colour}
			if line.X2, line.Y2 = line.X, line.Y; i > 0 && len(columns[i-1].values) > 0 {
				line.X2, line.Y2 = across(10*i-5), percent(top-columns[i-1].values[j].amount, top)
			}
			if style == lines {
				p.Lines = append(p.Lines, line)
			} else {
				p.Boxes = append(p.Boxes, Shape{X: across(10*i + 1), Y: percent(top-stacked, top), X2: across(8), Y2: percent(v.amount, top), Colour: v.colour})
			}
		}
		p.Tips = append(p.Tips, Shape{X: across(10 * i), X2: across(10), Text: strings.Join(tip, "\n")})
	}
	return p
}

func highest(style style, columns []column) (top int64) {
	for _, c := range columns {
		var stacked int64
		for _, v := range c.values {
			if stacked += v.amount; style == lines {
				stacked = v.amount
			}
			top = max(top, stacked)
		}
	}
	return top
}
