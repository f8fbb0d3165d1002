package config

import (
	"slices"

	"github.com/spindle/spindle/internal/config/settingsfile"
	"github.com/spindle/spindle/internal/config/tomlfile"
)

// What is believed of a model, whoever says it.
const (
	MinTokens = 1024
	MaxTokens = 1 << 30
	// MaxPrice is in dollars for a million tokens.
	MaxPrice = 100_000
)

// models reads a provider's [models.NAME] tables.
func (l *loader) models(tables tomlfile.Table, wireAPI string) map[string]Model {
	return readMap(tables, func(tables tomlfile.Table, name string) Model {
		table := tables.Table(name)
		model := l.model(table)
		// On another format these stay unread, and so get their warning.
		switch wireAPI {
		case WireResponses:
			model.FreeformTools, model.ResponsesLite = readFlag(table, "freeform_tools"), readFlag(table, "responses_lite")
			model.ToolNamespaces = readFlag(table, "tool_namespaces")
		case WireMessages:
			model.ThinkingBudget = readFlag(table, "thinking_budget")
		}
		l.warnOfUnread(table)
		return model
	})
}

func (l *loader) model(table tomlfile.Table) Model {
	tokens := func(key string) int64 { return int64(table.Int(key, MinTokens, MaxTokens)) }
	model := Model{
		DisplayName:            table.Text("display_name"),
		ContextWindow:          tokens("context_window"),
		AutoCompactTokens:      tokens("auto_compact_token_limit"),
		MaxOutputTokens:        tokens("max_output_tokens"),
		ReasoningEfforts:       table.Texts("reasoning_efforts"),
		DefaultReasoningEffort: table.Text("default_reasoning_effort"),
		AcceptsImages:          readFlag(table, "accepts_images"),
		ParallelToolCalls:      readFlag(table, "parallel_tool_calls"),
		Hidden:                 readFlag(table, "hidden"),
		MaxConcurrentRequests:  readCapacity(table),
		FallbackProvider:       table.Text("fallback_provider"),
		FallbackModel:          table.Text("fallback_model"),
	}
	if table.Has("tool_mode") {
		model.ToolMode = settingsfile.ToolMode(table)
	}
	if table.Has("prices") {
		model.Prices = l.prices(table.Table("prices"))
	}
	switch effort, fallback := model.DefaultReasoningEffort, model.FallbackProvider; {
	case effort != "" && model.ReasoningEfforts != nil && !slices.Contains(model.ReasoningEfforts, effort):
		table.Fail("default_reasoning_effort", "must be one of reasoning_efforts")
	case fallback != "" && model.FallbackModel == "":
		table.Fail("fallback_model", "is missing: name the model that %q is to serve", fallback)
	case fallback != "" && !slices.Contains(l.providerIDs(), fallback):
		table.Fail("fallback_provider", "is %q, which is not defined: choose one of %q", fallback, l.providerIDs())
	}
	return model
}

func (l *loader) prices(table tomlfile.Table) *Prices {
	optional := func(key string) *float64 {
		if !table.Has(key) {
			return nil
		}
		return new(table.Number(key, 0, MaxPrice))
	}
	required := func(key string) float64 {
		if !table.Has(key) {
			table.Fail(key, "is missing: give it in dollars for a million tokens")
		}
		return table.Number(key, 0, MaxPrice)
	}
	defer l.warnOfUnread(table)
	return &Prices{Input: required("input"), Output: required("output"), CachedInput: optional("cached_input"), CacheWrite: optional("cache_write")}
}

func readFlag(table tomlfile.Table, key string) *bool {
	if !table.Has(key) {
		return nil
	}
	return new(table.Bool(key))
}
