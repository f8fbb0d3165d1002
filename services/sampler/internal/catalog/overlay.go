package catalog

import (
	"cmp"
	"math"
	"slices"

	"github.com/spindle/spindle/internal/config"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
)

const unknownDescription = "Not in Spindle's catalog, so cautious defaults apply."

// overlay changes what the facts speak of. A model counts as known once its window is.
func overlay(model *samplerv1.Model, facts config.Model) {
	if !model.GetKnown() && facts.ContextWindow > 0 {
		// Nobody has said that it takes no effort, and none is sent unless one is asked for.
		model.Known, model.Description, model.ReasoningEfforts = true, "", []string{"low", "medium", "high"}
	}
	model.DisplayName = cmp.Or(facts.DisplayName, model.GetDisplayName())
	model.ContextWindow = cmp.Or(facts.ContextWindow, model.GetContextWindow())
	model.AutoCompactTokens = cmp.Or(facts.AutoCompactTokens, model.GetAutoCompactTokens())
	model.MaxOutputTokens = cmp.Or(facts.MaxOutputTokens, model.GetMaxOutputTokens())
	model.MaxConcurrentRequests = int32(facts.MaxConcurrentRequests)
	if facts.ReasoningEfforts != nil {
		if model.ReasoningEfforts = slices.Clone(facts.ReasoningEfforts); !slices.Contains(facts.ReasoningEfforts, model.GetDefaultReasoningEffort()) {
			model.DefaultReasoningEffort = ""
		}
	}
	model.DefaultReasoningEffort = cmp.Or(facts.DefaultReasoningEffort, model.GetDefaultReasoningEffort())
	model.AcceptsImages = *cmp.Or(facts.AcceptsImages, &model.AcceptsImages)
	model.AcceptsFreeformTools = *cmp.Or(facts.FreeformTools, &model.AcceptsFreeformTools)
	model.AcceptsToolNamespaces = *cmp.Or(facts.ToolNamespaces, &model.AcceptsToolNamespaces)
	model.ParallelToolCalls = *cmp.Or(facts.ParallelToolCalls, &model.ParallelToolCalls)
	model.ResponsesLite = *cmp.Or(facts.ResponsesLite, &model.ResponsesLite)
	model.ThinkingBudget = *cmp.Or(facts.ThinkingBudget, &model.ThinkingBudget)
	model.ToolMode = cmp.Or(facts.ToolMode, model.GetToolMode())
	model.Hidden = *cmp.Or(facts.Hidden, &model.Hidden)
	if facts.FallbackModel != "" {
		model.Fallback = &samplerv1.GetModelRequest{Provider: cmp.Or(facts.FallbackProvider, model.GetProvider()), Model: facts.FallbackModel}
	}
	if p := facts.Prices; p != nil {
		model.Prices = &samplerv1.Prices{
			Input: millionths(p.Input), CachedInput: millionths(*cmp.Or(p.CachedInput, &p.Input)),
			CacheWriteInput: millionths(*cmp.Or(p.CacheWrite, &p.Input)), Output: millionths(p.Output),
		}
	}
}

func millionths(dollars float64) int64 { return int64(math.Round(dollars * 1e6)) }
