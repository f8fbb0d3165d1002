package extension

import (
	"time"

	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// Now returns the time as the model is to have it, in the turn's zone.
func (t *Turn) Now() time.Time {
	now := time.Now()
	if set, err := time.Parse(time.RFC3339, t.Settings.GetCurrentTime()); err == nil {
		now = set.Add(max(0, now.Sub(t.Started)))
	}
	zone, err := settings.Zone(t.Settings)
	if err != nil {
		zone = time.UTC
	}
	return now.In(zone)
}

// TimeLimit returns the turn's limit on running time. Zero is none.
func (t *Turn) TimeLimit() time.Duration {
	return time.Duration(t.Settings.GetLimits().GetMaxRunningSeconds()) * time.Second
}

// TimeLeft returns how much of that limit the turn has not used.
func (t *Turn) TimeLeft(log *thread.Log) time.Duration {
	if t.WaitsCount {
		return t.TimeLimit() - log.Ran(time.Now())
	}
	return t.TimeLimit() - log.Worked(time.Now())
}
