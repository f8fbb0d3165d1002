package turn

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

// A turn may be what takes its owners down, or only be there when another does. What tells
// the two apart is how many owners it has lost without completing a step, in ever less company.
const (
	lossesToSuspect = 3
	lossesToIsolate = 4
	lossesToFail    = 6
	// suspectsAtOnce is how many that are not yet isolated a node runs together.
	suspectsAtOnce = 32
)

// Trials limits how many suspect turns run on one node at once.
type Trials struct{ room *semaphore.Weighted }

// NewTrials returns a node's trials.
func NewTrials() Trials { return Trials{semaphore.NewWeighted(suspectsAtOnce)} }

// admit waits until a turn may go on, and returns the function that ends its trial. An error ends the turn.
func (t Trials) admit(ctx context.Context, losses int) (acquit func(), _ error) {
	var weight int64
	switch {
	case losses >= lossesToFail:
		return func() {}, fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_INTERNAL,
			"the turn seems to crash its orchestrator: %d have died running it, the last %d with no other suspect", losses, lossesToFail-lossesToIsolate)
	case losses >= lossesToIsolate:
		weight = suspectsAtOnce
	case losses >= lossesToSuspect:
		weight = 1
	default:
		return func() {}, nil
	}
	if t.room.Acquire(ctx, weight) != nil {
		return func() {}, context.Cause(ctx)
	}
	return sync.OnceFunc(func() { t.room.Release(weight) }), nil
}
