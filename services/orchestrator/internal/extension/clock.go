package extension

import (
	"time"

	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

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
