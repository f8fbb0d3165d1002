package turn

import (
	"context"
	"errors"

	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

var errSuspended = errors.New("the turn was suspended")

// A parkedError is errSuspended, for a turn whose calls do nothing but ask or wait.
type parkedError struct{ holdups []string }

func (parkedError) Error() string { return "the turn was parked" }
func (parkedError) Unwrap() error { return errSuspended }

// suspend puts the turn down, with the results that it has. Its commands go on.
func (t *runner) suspend(ctx context.Context, outcome error) error {
	own, nested := t.calls.drain(), t.nest.drain()
	parked, _ := errors.AsType[parkedError](outcome)
	if len(parked.holdups) > 0 {
		for _, prepare := range t.Extensions.Parking {
			prepare(ctx, t.impatientInfo())
		}
	}
	return t.Journal.Commit(func(log *thread.Log) {
		for _, call := range own {
			if call.result != nil {
				log.AddResult(call.result)
			} else {
				call.withdraw(log)
			}
		}
		for _, call := range nested { // Its script may not have had its result, so the next owner fetches that again.
			call.withdraw(log)
		}
		log.Suspend(t.clock.Complete(), parked.holdups)
	})
}
