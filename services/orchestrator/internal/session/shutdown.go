package session

import (
	"context"
	"maps"

	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// A Report says how each loaded thread, internal ones included, took a shutdown.
// None has lost anything: a turn that was not suspended is found in the log all the same.
type Report struct {
	// Completed suspended their turns, if they had any, and let go.
	Completed []thread.Key
	// Unasked were still being loaded.
	Unasked []thread.Key
	// TimedOut were asked, and had to be dropped.
	TimedOut []thread.Key
}

// Shutdown asks every session to leave, drops those that have not when ctx ends,
// and returns once all are gone.
func (r *Registry) Shutdown(ctx context.Context) (report Report) {
	r.mu.Lock()
	r.draining = true
	slots := maps.Clone(r.slots)
	r.mu.Unlock()

	for key, place := range slots {
		if !place.inhabited() {
			report.Unasked = append(report.Unasked, key)
			delete(slots, key)
			continue
		}
		place.session.leave <- struct{}{}
	}
	for key, place := range slots {
		select {
		case <-place.gone:
		case <-ctx.Done():
		}
		if isClosed(place.gone) {
			report.Completed = append(report.Completed, key)
		} else {
			report.TimedOut = append(report.TimedOut, key)
		}
	}
	r.end(fault.ErrShuttingDown)
	r.active.Wait()
	return report
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
