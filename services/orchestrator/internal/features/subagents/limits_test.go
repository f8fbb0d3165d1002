package subagents

import (
	"testing"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestNoTaskGoesToAnAgentWithLooserLimits(t *testing.T) {
	for _, limit := range []func(int32) *spindlev1.Limits{
		func(n int32) *spindlev1.Limits { return &spindlev1.Limits{ThreadTokens: int64(n)} },
		func(n int32) *spindlev1.Limits { return &spindlev1.Limits{ThreadUsd: float64(n)} },
		func(n int32) *spindlev1.Limits { return &spindlev1.Limits{TurnTokens: int64(n)} },
		func(n int32) *spindlev1.Limits { return &spindlev1.Limits{TurnUsd: float64(n)} },
		func(n int32) *spindlev1.Limits { return &spindlev1.Limits{MaxSteps: n} },
	} {
		for pair, want := range map[[2]int32]bool{{0, 0}: true, {0, 5}: true, {5, 5}: true, {5, 4}: true, {5, 6}: false, {5, 0}: false} {
			if own, other := limit(pair[0]), limit(pair[1]); keepsLimits(own, other) != want {
				t.Errorf("{%v} may give work to {%v}: %t", own, other, !want)
			}
		}
	}
}
