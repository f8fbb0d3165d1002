package stats

import (
	"slices"
	"time"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A Span is how many hours a cell covers.
type Span int16

// Hours and days are those of UTC. Single stands for the facts themselves.
const (
	Single Span = 0
	Hour   Span = 1
	Day    Span = 24
)

// Duration returns the span's length.
func (s Span) Duration() time.Duration { return time.Duration(s) * time.Hour }

// Finer returns what the span's cells are summed from.
func (s Span) Finer() Span {
	if s == Day {
		return Hour
	}
	return Single
}

// A Piece is a part of a period, and the span of the cells to read for it.
type Piece struct {
	Span         Span
	Since, Until time.Time
}

// Coarsest returns the longest span whose cells can answer the query.
func (q *Query) Coarsest() Span {
	switch {
	case len(q.facets) > 1 || q.interval == spindlev1.StatsInterval_STATS_INTERVAL_MINUTE:
		return Single
	case q.interval == spindlev1.StatsInterval_STATS_INTERVAL_HOUR:
		return Hour
	}
	return Day
}

// Plan covers the query's period with the coarsest cells that are current. `stale` has, in order, the hours and days whose cells are not.
func (q *Query) Plan(stale []Piece) []Piece {
	p := planner{stale: stale}
	p.cover(q.Coarsest(), q.since, q.until)
	return p.pieces
}

type planner struct{ stale, pieces []Piece }

func (p *planner) cover(span Span, since, until time.Time) {
	if span == Single {
		p.add(Single, since, until)
		return
	}
	size := span.Duration()
	next, last := since.Add(size-1).Truncate(size), until.Truncate(size)
	if !next.Before(last) {
		p.cover(span.Finer(), since, until)
		return
	}
	p.cover(span.Finer(), since, next)
	from, _ := slices.BinarySearchFunc(p.stale, next, func(stale Piece, at time.Time) int { return stale.Since.Compare(at) })
	for _, stale := range p.stale[from:] {
		start := stale.Since.Truncate(size)
		if !start.Before(last) {
			break
		}
		if stale.Span <= span && !start.Before(next) {
			p.add(span, next, start)
			next = start.Add(size)
			p.cover(span.Finer(), start, next)
		}
	}
	p.add(span, next, last)
	p.cover(span.Finer(), last, until)
}

func (p *planner) add(span Span, since, until time.Time) {
	switch last := len(p.pieces) - 1; {
	case !since.Before(until):
	case last >= 0 && p.pieces[last].Span == span:
		p.pieces[last].Until = until
	default:
		p.pieces = append(p.pieces, Piece{span, since, until})
	}
}
