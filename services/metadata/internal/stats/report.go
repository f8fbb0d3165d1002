package stats

import (
	"cmp"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/timestamppb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const maxRows = 10_000

// ErrTooManyRows is for the caller.
var ErrTooManyRows = errors.New("the answer would have over 10,000 rows: take a shorter period, a longer interval or fewer dimensions, or add a condition")

// A Report adds up the answer to a query.
type Report struct {
	*Query
	tenantName func(uuid.UUID) string
	rows       map[string]*row
	// overlapping is whether a turn can be in several rows. Only then is the total counted as turns are added.
	overlapping bool
	total       summary
	scratch     []byte
}

type row struct {
	summary
	group []string
	time  time.Time
}

// NewReport returns an empty one.
func NewReport(q *Query, tenantName func(uuid.UUID) string) *Report {
	_, oneTool := q.where[toolFacet]
	return &Report{Query: q, tenantName: tenantName, rows: map[string]*row{}, overlapping: slices.Contains(q.groupBy, toolFacet) && !oneTool}
}

// A subject is a turn or a cell. A cell has no labels: its key has the value of the query's one facet.
type subject struct {
	key
	labels map[string]string
	time   time.Time
}

func (r *Report) valueOf(s *subject, dimension string) string {
	if dimension == s.facet {
		return s.value
	} else if label, is := strings.CutPrefix(dimension, labelPrefix); is {
		return s.labels[label]
	} else if trait := slices.Index(traitNames[:], dimension); trait >= 0 {
		return s.traits[trait]
	}
	return r.tenantName(s.tenant)
}

func (r *Report) matches(s *subject) bool {
	for dimension, wanted := range r.where {
		if r.valueOf(s, dimension) != wanted {
			return false
		}
	}
	return true
}

// rowOf returns nil for a subject that does not match.
func (r *Report) rowOf(s *subject) (*row, error) {
	if !r.matches(s) {
		return nil, nil
	}
	start := r.intervalOf(s.time)
	r.scratch = binary.AppendVarint(r.scratch[:0], start.Unix())
	for _, dimension := range r.groupBy {
		r.scratch = appendText(r.scratch, r.valueOf(s, dimension))
	}
	if found := r.rows[string(r.scratch)]; found != nil {
		return found, nil
	} else if len(r.rows) == maxRows {
		return nil, ErrTooManyRows
	}
	added := &row{time: start}
	for _, dimension := range r.groupBy {
		added.group = append(added.group, r.valueOf(s, dimension))
	}
	r.rows[string(r.scratch)] = added
	return added, nil
}

// AddFact takes a turn that ended in the period.
func (r *Report) AddFact(tenant uuid.UUID, fact *spindlev1.TurnFact) error {
	s := &subject{key: keyOf(tenant, fact), labels: fact.GetLabels(), time: fact.GetEndTime().AsTime()}
	if !slices.Contains(r.facets, toolFacet) {
		return r.addTurn(s, fact, fact.GetTools()...)
	}
	if r.overlapping && r.matches(s) {
		r.total.add(new(sampleOf(fact, fact.GetTools()...)))
	}
	for _, tool := range toolsOf(fact) {
		s.facet, s.value = toolFacet, tool.GetName()
		if err := r.addTurn(s, fact, tool); err != nil {
			return err
		}
	}
	return nil
}

func (r *Report) addTurn(s *subject, fact *spindlev1.TurnFact, tools ...*spindlev1.ToolUsage) error {
	into, err := r.rowOf(s)
	if into != nil {
		into.add(new(sampleOf(fact, tools...)))
	}
	return err
}

// AddCell takes one of those that Cells names, of the hour or the day that begins at start.
func (r *Report) AddCell(start time.Time, cell Cell) error {
	k, data, err := cell.open()
	if err != nil {
		return err
	}
	s := &subject{key: k, time: start}
	if r.overlapping && k.facet == noFacet {
		if !r.matches(s) {
			return nil
		}
		return r.total.merge(data, 1)
	}
	if err := r.merge(s, data, 1); err != nil || !strings.HasPrefix(k.facet, labelPrefix) {
		return err
	}
	// A cell with no facet has counted these turns among those that lack the label.
	s.value = ""
	return r.merge(s, data, -1)
}

func (r *Report) merge(s *subject, data []byte, sign int64) error {
	into, err := r.rowOf(s)
	if into == nil {
		return err
	}
	return into.merge(data, sign)
}

// Finish returns the answer. The report is then used up.
func (r *Report) Finish() (*spindlev1.Stats, error) {
	answer := &spindlev1.Stats{}
	for _, row := range slices.SortedFunc(maps.Values(r.rows), func(a, b *row) int { return cmp.Or(a.time.Compare(b.time), slices.Compare(a.group, b.group)) }) {
		if row.turns == 0 {
			continue
		}
		described := &spindlev1.StatsRow{Group: row.group, Measures: row.describe()}
		if r.interval != spindlev1.StatsInterval_STATS_INTERVAL_UNSPECIFIED {
			described.Time = timestamppb.New(row.time)
		}
		answer.Rows = append(answer.Rows, described)
		if !r.overlapping {
			r.scratch = row.appendTo(r.scratch[:0])
			if err := r.total.merge(r.scratch, 1); err != nil {
				return nil, err
			}
		}
	}
	answer.Total = r.total.describe()
	return answer, nil
}
