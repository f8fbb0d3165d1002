package turn

import (
	"context"
	"slices"
	"sync"

	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/model"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// Prewarm returns the work that readies an idle thread's provider for its next turn, if that
// provider can be. The work does not use the log, or change anything, and its failure is harmless.
func Prewarm(config Config, log *thread.Log) func(context.Context) {
	likely := *log
	likely.Turn = &thread.Turn{ThreadSettings: log.Summary().GetSettings()}
	t := &runner{Config: config, info: &extension.Turn{Thread: config.Thread, Notes: &sync.Map{}}}
	t.configuration = t.configurationIn(&likely)
	occasion, cacheKey := occasionIn(&likely.State, &step{}), log.RootID
	occasion.Prewarm = true
	return func(ctx context.Context) {
		vetoes := func(veto func(*extension.Turn) bool) bool { return veto(t.info) }
		if t.configure(ctx) == nil && t.addProject(ctx) == nil && t.chooseModel(ctx) == nil &&
			t.info.Model.GetPrewarms() && !slices.ContainsFunc(t.Extensions.PrewarmVetoes, vetoes) {
			s := &step{model: t.info.Model, tools: t.toolbox(t.info.Model)}
			occasion.Tools = s.tools.specs()
			t.Sampler.Prewarm(ctx, model.Request{Setup: t.setupOf(s), CacheKey: cacheKey, Metadata: t.describe(occasion)})
		}
	}
}
