package thread

import (
	"slices"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Checks is how far the checking of a turn's answers has come.
type Checks struct {
	// Runs are those of the last answer that was checked, each as it started or, if it has, ended. The list is never changed in place.
	Runs []*spindlev1.CheckRun
	// CutOff counts the runs of all its answers that came to no result.
	CutOff int32
}

// Run returns nil for one that has not started.
func (c Checks) Run(id string) *spindlev1.CheckRun {
	for _, run := range c.Runs {
		if run.GetId() == id {
			return run
		}
	}
	return nil
}

func (c *Checks) apply(event *spindlev1.Event) {
	switch kind := event.GetKind().(type) {
	case *spindlev1.Event_CheckStarted:
		if len(c.Runs) > 0 && c.Runs[0].GetStep() != kind.CheckStarted.GetStep() {
			c.Runs = nil
		}
		c.Runs = append(slices.Clip(c.Runs), kind.CheckStarted)
	case *spindlev1.Event_CheckEnded: // They run one at a time, so it is the last.
		c.Runs = append(slices.Clip(c.Runs[:max(0, len(c.Runs)-1)]), kind.CheckEnded)
		if kind.CheckEnded.GetStatus() == spindlev1.CheckStatus_CHECK_STATUS_CUT_OFF {
			c.CutOff++
		}
	}
}
