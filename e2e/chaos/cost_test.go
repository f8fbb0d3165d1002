package chaos_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spindle/spindle/e2e/chaos/check"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A cost is what all faults of one kind did to users.
type cost struct {
	// pauses has, for each fault, the longest time between two steps of any lane.
	pauses []time.Duration
	// takeovers has, for each turn that changed owner, the time from the fault to its turn_resumed.
	takeovers              []time.Duration
	retries, unknown, lost int
}

// describeCosts returns Markdown tables, as docs/reliability.md has them.
func describeCosts(episodes []*episode, l *load, h check.History) string {
	costs := map[string]*cost{}
	for _, e := range episodes {
		if costs[e.fault.name] == nil {
			costs[e.fault.name] = &cost{}
		}
		c := costs[e.fault.name]
		c.pauses = append(c.pauses, longestPause(e, l))
		for _, t := range h.Threads {
			c.add(e, t.Log)
		}
	}
	var takeovers, all strings.Builder
	takeovers.WriteString("| Fault | Takeovers | p50 | p99 |\n|---|--:|--:|--:|\n")
	all.WriteString("| Fault | Times | Pause, p50 | Pause, worst | Steps retried | Outcomes unknown | Calls lost |\n|---|--:|--:|--:|--:|--:|--:|\n")
	for _, f := range faults {
		c := costs[f.name]
		if c == nil {
			continue
		}
		if len(c.takeovers) > 0 {
			fmt.Fprintf(&takeovers, "| %s | %d | %s | %s |\n", f.name, len(c.takeovers), percentile(c.takeovers, 50), percentile(c.takeovers, 99))
		}
		fmt.Fprintf(&all, "| %s | %d | %s | %s | %d | %d | %d |\n",
			f.name, len(c.pauses), percentile(c.pauses, 50), percentile(c.pauses, 100), c.retries, c.unknown, c.lost)
	}
	return takeovers.String() + "\n" + all.String()
}

func (c *cost) add(e *episode, log []*spindlev1.Event) {
	for i, event := range log {
		at := event.GetTime().AsTime()
		if at.Before(e.began) || at.After(e.recovered) {
			continue
		}
		c.lost += len(event.GetWorkspaceMoved().GetLostCallIds())
		switch {
		case event.GetStepRetried() != nil:
			c.retries++
		case event.GetItemCompleted().GetToolResult().GetStatus() == spindlev1.ToolStatus_TOOL_STATUS_UNKNOWN_OUTCOME:
			c.unknown++
		case event.GetTurnResumed() != nil:
			c.takeovers = append(c.takeovers, at.Sub(e.strikeBehind(log[i-1])))
		}
	}
}

// strikeBehind returns when the owner was hit whose last event this is. In a rolling restart, that may be a later strike.
func (e *episode) strikeBehind(last *spindlev1.Event) time.Time {
	for _, strike := range slices.Backward(e.strikes) {
		if last.GetTurnSuspended() != nil && strike.Before(last.GetTime().AsTime()) {
			return strike
		}
	}
	return e.strikes[0]
}

func longestPause(e *episode, l *load) (longest time.Duration) {
	for _, lane := range l.lanes {
		steps := lane.stepTimes()
		for i := 1; i < len(steps); i++ {
			if steps[i].After(e.began) && !steps[i].After(e.recovered) {
				longest = max(longest, steps[i].Sub(steps[i-1]))
			}
		}
	}
	return longest
}

// percentile goes by the nearest rank.
func percentile(times []time.Duration, percent int) string {
	rank := (len(times)*percent + 99) / 100
	return fmt.Sprintf("%.2f s", slices.Sorted(slices.Values(times))[rank-1].Seconds())
}
