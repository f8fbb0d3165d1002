// Package messages speaks Anthropic's Messages API.
package messages

import (
	"cmp"
	"encoding/json"
	"net/http"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

const (
	// apiVersion is not the newest, but Anthropic keeps it, and all other servers of this API speak it.
	apiVersion = "2023-06-01"
	// minThinkingTokens is the least budget that the API takes.
	minThinkingTokens = 1024
	// breakpoint goes at the end of a block, and asks for all up to there to be cached.
	breakpoint = `,"cache_control":{"type":"ephemeral"}`
)

// budgets turn an effort into tokens, for the models that know no efforts.
var budgets = map[string]int64{"minimal": minThinkingTokens, "low": 4096, "medium": 16_384, "high": 32_768, "xhigh": 49_152, "max": 65_536}

// Format implements wire.Format.
type Format struct{}

// Path implements wire.Format.
func (Format) Path() string { return "messages" }

// Header implements wire.Format.
func (Format) Header(*samplerv1.Model) http.Header {
	return http.Header{"Anthropic-Version": {apiVersion}}
}

// KeyHeader implements wire.Format.
func (Format) KeyHeader(key string) (name, value string) { return "X-Api-Key", key }

type head struct {
	Model  string `json:"model"`
	Stream bool   `json:"stream"`
}

type thinking struct {
	Type    string `json:"type"`
	Budget  int64  `json:"budget_tokens,omitempty"`
	Display string `json:"display,omitempty"`
}

type tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	InputSchema json.RawMessage `json:"input_schema"`
}

type encoder struct {
	history

	model              *samplerv1.Model
	effort             string
	hasTools, parallel bool
	// systemEnd is where the text of the system prompt ends.
	systemEnd int
}

// NewEncoder implements wire.Format.
func (Format) NewEncoder(setup *samplerv1.Setup, body *wire.Body) wire.Encoder {
	model := setup.GetModel()
	e := &encoder{history: history{body: body}, model: model, effort: cmp.Or(setup.GetReasoningEffort(), model.GetDefaultReasoningEffort())}
	e.hasTools, e.parallel = len(setup.GetTools()) > 0, model.GetParallelToolCalls()
	body.Open(head{Model: model.GetName(), Stream: true})
	if len(setup.GetTools()) > 0 {
		body.Syntax(`,"tools":`)
		body.Tools(setup.GetTools(), func(t *samplerv1.Tool) any {
			if t.GetSearch() != nil {
				return encodeSearch(t.GetSearch())
			}
			return tool{Name: t.GetName(), Description: t.GetDescription(), InputSchema: wire.Parameters(t)}
		})
	}
	body.Syntax(`,"system":[{"type":"text","text":`)
	body.Instructions(wire.JSON(wire.SystemText(model)))
	e.systemEnd = body.Len() - len(`"`)
	body.Syntax(breakpoint + `}],"messages":[`)
	return e
}

type tail struct {
	MaxTokens    int64           `json:"max_tokens"`
	Thinking     thinking        `json:"thinking,omitzero"`
	ToolChoice   json.RawMessage `json:"tool_choice,omitempty"`
	OutputConfig outputConfig    `json:"output_config,omitzero"`
}

type outputConfig struct {
	Effort string        `json:"effort,omitempty"`
	Format *outputFormat `json:"format,omitempty"`
}

type outputFormat struct {
	Type   string          `json:"type"`
	Schema json.RawMessage `json:"schema"`
}

// Finish sets breakpoints where this request ends and where the last one did. The
// provider looks back only 20 blocks for a cached prefix, and one step can add more.
func (e *encoder) Finish(header *samplerv1.Header) wire.Encoded {
	h := e.history
	h.body = e.body.Fork()
	h.yieldToModel()
	h.body.Syntax("]}]")
	for _, end := range []int{h.userEnd, h.earlierUserEnd} {
		if end > 0 {
			h.body.Insert(end, breakpoint)
		}
	}
	t := e.newTail(header)
	if schema := header.GetOutputSchema(); len(schema) > 0 && wire.AnthropicSchemas.Has(schema) {
		t.OutputConfig.Format = &outputFormat{Type: "json_schema", Schema: schema}
	} else if len(schema) > 0 {
		h.body.Insert(e.systemEnd, wire.SchemaInWords(schema))
	}
	h.body.Close(t)
	return wire.Encoded{Body: h.body}
}

func (e *encoder) newTail(header *samplerv1.Header) tail {
	t := tail{MaxTokens: wire.OutputLimit(e.model, header), ToolChoice: e.toolChoice(header)}
	switch {
	case e.effort == "" || e.effort == "none":
	case !e.model.GetThinkingBudget():
		t.Thinking, t.OutputConfig.Effort = thinking{Type: "adaptive", Display: "summarized"}, e.effort
	case t.MaxTokens > minThinkingTokens:
		// Thinking counts towards max_tokens, and must leave room for an answer.
		budget := min(cmp.Or(budgets[e.effort], budgets["medium"]), t.MaxTokens*3/4)
		t.Thinking = thinking{Type: "enabled", Budget: max(budget, minThinkingTokens)}
	}
	return t
}

func (e *encoder) toolChoice(header *samplerv1.Header) json.RawMessage {
	switch {
	case e.hasTools && header.GetForbidToolCalls():
		return json.RawMessage(`{"type":"none"}`)
	case e.hasTools && !e.parallel:
		return json.RawMessage(`{"type":"auto","disable_parallel_tool_use":true}`)
	}
	return nil
}
