package stats

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

var (
	outcomes  = []string{"completed", "failed", "interrupted"}
	endOfTime = time.Date(10000, time.January, 1, 0, 0, 0, 0, time.UTC)
)

// A Query is a request that makes sense, less its tenant.
type Query struct {
	since, until time.Time
	interval     spindlev1.StatsInterval
	groupBy      []string
	where        map[string]string
	// facets are those among all its dimensions.
	facets []string
}

// Parse checks a request. Its error is for the caller.
func Parse(request *spindlev1.GetStatsRequest) (*Query, error) {
	q := &Query{until: endOfTime, interval: request.GetInterval(), groupBy: request.GetGroupBy(), where: map[string]string{}}
	if err := q.setPeriod(request); err != nil {
		return nil, err
	}
	for _, condition := range request.GetWhere() {
		if err := q.addCondition(condition); err != nil {
			return nil, fmt.Errorf("where: %w", err)
		}
	}
	for _, dimension := range slices.Concat(q.groupBy, slices.Sorted(maps.Keys(q.where))) {
		label, isLabel := strings.CutPrefix(dimension, labelPrefix)
		switch {
		case dimension == byTenant || slices.Contains(traitNames[:], dimension) || slices.Contains(q.facets, dimension):
		case dimension == toolFacet || isLabel && label != "" && len(label) <= maxLabelName:
			q.facets = append(q.facets, dimension)
		default:
			return nil, fmt.Errorf("%q is not a dimension: use tenant, %s, tool or label:NAME", dimension, strings.Join(traitNames[:], ", "))
		}
	}
	return q, nil
}

func (q *Query) setPeriod(request *spindlev1.GetStatsRequest) (err error) {
	if since := request.GetSince(); since != nil {
		q.since, err = since.AsTime(), since.CheckValid()
	}
	if until := request.GetUntil(); until != nil && err == nil {
		q.until, err = until.AsTime(), until.CheckValid()
	}
	if err != nil {
		return errors.New("since and until must be times from the year 1 to 9999")
	}
	if !q.since.Before(q.until) {
		return errors.New("the period is empty: since must be before until")
	}
	return nil
}

func (q *Query) addCondition(condition string) error {
	dimension, value, isPair := strings.Cut(condition, "=")
	_, repeated := q.where[dimension]
	switch {
	case !isPair:
		return fmt.Errorf("%q must be DIMENSION=VALUE, such as outcome=failed or label:team=search", condition)
	case dimension == byTenant:
		return errors.New("a tenant is not chosen by a condition: name it as the request's tenant")
	case repeated:
		return fmt.Errorf("%q has two conditions, and a turn must match both: group by it to compare values", dimension)
	case dimension == "outcome" && !slices.Contains(outcomes, value):
		return fmt.Errorf("%q is not an outcome: use %s", value, strings.Join(outcomes, ", "))
	case dimension == "error" && !isErrorCode(value):
		return fmt.Errorf("%q is not an error's code: group by error to see those that occur", value)
	}
	q.where[dimension] = value
	return nil
}

// isErrorCode takes the empty one too, which the turns that did not fail have.
func isErrorCode(value string) bool {
	for _, name := range spindlev1.ErrorCode_name {
		if enumText(name, "ERROR_CODE_") == value {
			return true
		}
	}
	return false
}

// intervalOf returns the start of the interval that has an instant, or the zero time if the query has no intervals.
func (q *Query) intervalOf(at time.Time) time.Time {
	switch at = at.UTC(); q.interval {
	case spindlev1.StatsInterval_STATS_INTERVAL_MINUTE:
		return at.Truncate(time.Minute)
	case spindlev1.StatsInterval_STATS_INTERVAL_HOUR:
		return at.Truncate(time.Hour)
	case spindlev1.StatsInterval_STATS_INTERVAL_DAY:
		return at.Truncate(Day.Duration())
	case spindlev1.StatsInterval_STATS_INTERVAL_WEEK:
		return at.Truncate(7 * Day.Duration()) // The zero time is a Monday.
	case spindlev1.StatsInterval_STATS_INTERVAL_MONTH:
		return time.Date(at.Year(), at.Month(), 1, 0, 0, 0, 0, time.UTC)
	default:
		return time.Time{}
	}
}

// Cells says which to read: those of the facets and, unless it is empty, only those with the value.
// Turns that lack a label have no cells of its facet, and are found by taking those that have it from all.
func (q *Query) Cells() (facets []string, value string) {
	if len(q.facets) == 0 {
		return []string{noFacet}, ""
	}
	facet := q.facets[0]
	if value, chosen := q.where[facet]; value != "" || chosen && facet == toolFacet {
		return []string{facet}, value
	}
	return []string{noFacet, facet}, ""
}
