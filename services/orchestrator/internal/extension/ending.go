package extension

import (
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// An Answer is the model's last word in a turn.
type Answer struct {
	Text string
	// Rejections counts the answers of this turn that got feedback.
	Rejections int
}

// An Ending is a turn's last commit, in the making.
type Ending struct {
	// Record has its status, error and answer. Hooks add to it.
	Record *spindlev1.Turn
	// Abandoned holds the ids of executor calls that will be recorded as aborted, and may still be running.
	Abandoned []string
	// UsedExecutor is whether any of the turn's calls went to an executor.
	UsedExecutor bool
	// Parting joins the history, for the next turn to see.
	Parting []*spindlev1.ContextMessage
	// Warnings are shown to followers.
	Warnings []string
	// RefusePending, if set, is why the inputs that the turn never got to do not join the history.
	RefusePending string
	// Sequels add to the same commit once the turn has ended in it, and any that was queued has started.
	// They are given the turn as it last stood.
	Sequels []func(*thread.Log, *thread.Turn)
}
