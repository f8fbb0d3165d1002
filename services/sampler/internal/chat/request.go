// Package chat speaks Chat Completions, in the form that vLLM, Ollama, LiteLLM,
// OpenRouter and OpenAI all take.
package chat

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

// refusesMaxTokens matches OpenAI's reasoning models, which take the limit only under its newer name.
var refusesMaxTokens = regexp.MustCompile(`^(gpt-[5-9]|o\d)`)

// Format implements wire.Format.
type Format struct{}

// Path implements wire.Format.
func (Format) Path() string { return "chat/completions" }

// Header implements wire.Format.
func (Format) Header(*samplerv1.Model) http.Header { return http.Header{} }

// KeyHeader implements wire.Format.
func (Format) KeyHeader(key string) (name, value string) { return wire.Bearer(key) }

type head struct {
	Model             string          `json:"model"`
	Stream            bool            `json:"stream"`
	StreamOptions     json.RawMessage `json:"stream_options"`
	ReasoningEffort   string          `json:"reasoning_effort,omitempty"`
	ParallelToolCalls *bool           `json:"parallel_tool_calls,omitempty"`
	CacheControl      json.RawMessage `json:"cache_control,omitempty"`
}

// newHead leaves out every default, since each field is one that some server refuses.
func newHead(setup *samplerv1.Setup) head {
	model := setup.GetModel()
	h := head{
		Model: model.GetName(), Stream: true, StreamOptions: json.RawMessage(`{"include_usage":true}`),
		ReasoningEffort: cmp.Or(setup.GetReasoningEffort(), model.GetDefaultReasoningEffort()),
	}
	if len(setup.GetTools()) > 0 && !model.GetParallelToolCalls() {
		h.ParallelToolCalls = new(false)
	}
	// Behind a gateway, Anthropic caches only if it is asked to.
	if strings.HasPrefix(model.GetName(), "anthropic/") {
		h.CacheControl = json.RawMessage(`{"type":"ephemeral"}`)
	}
	return h
}

type tool struct {
	Type     string   `json:"type"`
	Function function `json:"function"`
}

type function struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters"`
}

// NewEncoder implements wire.Format.
func (Format) NewEncoder(setup *samplerv1.Setup, body *wire.Body) wire.Encoder {
	body.Open(newHead(setup))
	if len(setup.GetTools()) > 0 {
		body.Syntax(`,"tools":`)
		body.Tools(setup.GetTools(), func(t *samplerv1.Tool) any {
			return tool{Type: "function", Function: function{Name: t.GetName(), Description: t.GetDescription(), Parameters: wire.Parameters(t)}}
		})
	}
	body.Syntax(`,"messages":[{"role":"system","content":`)
	body.Instructions(wire.JSON(wire.SystemText(setup.GetModel())))
	e := &encoder{history: history{body: body}, model: setup.GetModel(), systemEnd: body.Len() - len(`"`), hasTools: len(setup.GetTools()) > 0}
	body.Syntax("}")
	return e
}

type encoder struct {
	history

	model *samplerv1.Model
	// systemEnd is where the text of the system message ends.
	systemEnd int
	hasTools  bool
}

type tail struct {
	MaxTokens           int64           `json:"max_tokens,omitempty"`
	MaxCompletionTokens int64           `json:"max_completion_tokens,omitempty"`
	ToolChoice          string          `json:"tool_choice,omitempty"`
	ResponseFormat      *responseFormat `json:"response_format,omitempty"`
}

type responseFormat struct {
	Type       string     `json:"type"`
	JSONSchema jsonSchema `json:"json_schema"`
}

type jsonSchema struct {
	Name   string          `json:"name"`
	Strict bool            `json:"strict"`
	Schema json.RawMessage `json:"schema"`
}

func (e *encoder) Finish(header *samplerv1.Header) wire.Encoded {
	h := e.history
	h.body = e.body.Fork()
	h.finish()
	h.body.Syntax("]")
	var t tail
	if limit := wire.OutputLimit(e.model, header); refusesMaxTokens.MatchString(e.model.GetName()) {
		t.MaxCompletionTokens = limit
	} else {
		t.MaxTokens = limit
	}
	if e.hasTools && header.GetForbidToolCalls() {
		t.ToolChoice = "none"
	}
	if schema := header.GetOutputSchema(); len(schema) > 0 {
		// A server that enforces a schema does not show it to the model, and lets it write nothing else: not even a call.
		h.body.Insert(e.systemEnd, wire.SchemaInWords(schema))
		if !e.hasTools {
			t.ResponseFormat = &responseFormat{Type: "json_schema", JSONSchema: jsonSchema{Name: "answer", Strict: wire.OpenAISchemas.Has(schema), Schema: schema}}
		}
	}
	h.body.Close(t)
	return wire.Encoded{Body: h.body}
}
