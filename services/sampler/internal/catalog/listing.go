package catalog

import (
	"errors"
	"strconv"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

const (
	// maxListed is several times what the largest gateways list.
	maxListed    = 4096
	maxNameBytes = 256
)

// Update takes the provider's answer to GET /models, in place of its last. It knows the forms of
// OpenAI, Codex, Anthropic, vLLM, LiteLLM and OpenRouter, and passes over what it cannot use.
func (c *Catalog) Update(body []byte) error {
	data := wire.ToText(body)
	if !wire.IsJSON(data) {
		return errors.New("the list is not JSON")
	}
	list := first(gjson.Parse(data), "data", "models")
	if !list.IsArray() {
		return errors.New("the answer has no list of models")
	}
	listed := map[string]config.Model{}
	list.ForEach(func(_, entry gjson.Result) bool {
		if name := first(entry, "id", "slug").Str; isName(name) {
			listed[name] = c.readFacts(entry)
		}
		return len(listed) < maxListed
	})
	c.listed.Store(&listed)
	return nil
}

func isName(name string) bool {
	return name != "" && len(name) <= maxNameBytes && !strings.ContainsFunc(name, unicode.IsControl)
}

func first(entry gjson.Result, paths ...string) gjson.Result {
	for _, path := range paths {
		if value := entry.Get(path); value.Type != gjson.Null {
			return value
		}
	}
	return gjson.Result{}
}

func tokens(value gjson.Result) int64 {
	if n := value.Int(); n >= config.MinTokens && n <= config.MaxTokens {
		return n
	}
	return 0
}

func (c *Catalog) readFacts(entry gjson.Result) config.Model {
	facts := config.Model{
		ContextWindow: tokens(first(entry, "max_model_len", "context_window", "max_input_tokens", "context_length")),
		Prices:        readPrices(entry.Get("pricing")),
	}
	if name := first(entry, "display_name", "name").Str; isName(name) {
		facts.DisplayName = name
	}
	if inputs := first(entry, "input_modalities", "architecture.input_modalities"); inputs.IsArray() {
		facts.AcceptsImages = new(inputs.Get(`#(=="image")`).Exists())
	}
	switch c.settings.WireAPI {
	case config.WireMessages:
		facts.MaxOutputTokens = tokens(entry.Get("max_tokens"))
		readCapabilities(&facts, entry.Get("capabilities"))
	case config.WireResponses:
		facts.ResponsesLite = flag(entry.Get("use_responses_lite"))
	}
	return facts
}

func flag(value gjson.Result) *bool {
	if !value.IsBool() {
		return nil
	}
	return new(value.Bool())
}

func readCapabilities(facts *config.Model, capabilities gjson.Result) {
	if !capabilities.IsObject() {
		return
	}
	supports := func(path string) bool { return capabilities.Get(path + ".supported").Bool() }
	facts.AcceptsImages = flag(capabilities.Get("image_input.supported"))
	facts.ThinkingBudget, facts.ReasoningEfforts = new(!supports("thinking.types.adaptive")), []string{}
	for _, effort := range []string{"low", "medium", "high", "xhigh", "max"} {
		if *facts.ThinkingBudget && supports("thinking.types.enabled") || !*facts.ThinkingBudget && supports("effort."+effort) {
			facts.ReasoningEfforts = append(facts.ReasoningEfforts, effort)
		}
	}
}

// readPrices takes OpenRouter's, which are for one token, and negative if they vary.
func readPrices(pricing gjson.Result) *config.Prices {
	price := func(name string) *float64 {
		dollars, err := strconv.ParseFloat(pricing.Get(name).String(), 64)
		if dollars *= 1e6; err == nil && dollars >= 0 && dollars <= config.MaxPrice {
			return &dollars
		}
		return nil
	}
	input, output := price("prompt"), price("completion")
	if input == nil || output == nil {
		return nil
	}
	return &config.Prices{Input: *input, Output: *output, CachedInput: price("input_cache_read"), CacheWrite: price("input_cache_write")}
}
