package settings

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestTheLowestLimitOfAnyLayerHolds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var given []int32
		layer := func(name string) *spindlev1.Settings {
			steps := rapid.SampledFrom([]int32{0, 0, 5, 50, 5000}).Draw(t, name)
			if steps > 0 {
				given = append(given, steps)
			}
			cleared := rapid.SampledFrom([][]string{nil, {"limits"}, {"limits.max_steps"}}).Draw(t, name+" clears")
			return &spindlev1.Settings{Limits: &spindlev1.Limits{MaxSteps: steps, TurnUsd: float64(steps) / 100}, Clear: cleared, TrustProject: new(true)}
		}
		project := rapid.SampledFrom([]int32{1, 20, 9000}).Draw(t, "project")
		w := &world{
			tenant: &spindlev1.TenantConfiguration{Policy: &spindlev1.Policy{Settings: layer("tenant")}}, agent: &spindlev1.AgentSpec{Settings: layer("agent")},
			project: fmt.Appendf(nil, "[limits]\nmax_steps = %d\nturn_tokens = 5_000_000_000", project),
		}
		resolver, request := w.prepare(&spindlev1.Policy{Settings: layer("operator")}, layer("thread"))
		request.Turn = layer("turn")
		configuration, _, err := resolver.Resolve(t.Context(), request)

		lowest := int32(0)
		if len(given) > 0 {
			lowest = slices.Min(given)
		}
		got := configuration.GetSettings().GetLimits()
		if err != nil || got.GetMaxSteps() != min(cmp.Or(lowest, defaultLimits.GetMaxSteps()), project) || got.GetTurnUsd() != float64(lowest)/100 || got.GetTurnTokens() != 5e9 {
			t.Fatalf("got %v, %v", got, err)
		}
	})
}
