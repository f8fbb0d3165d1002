// Package responses speaks OpenAI's Responses API, and stores nothing on the provider's side.
package responses

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

const (
	// maxCacheKeyBytes is the longest prompt_cache_key that OpenAI takes.
	maxCacheKeyBytes = 64

	liteHeader = "X-Openai-Internal-Codex-Responses-Lite"
)

// Format implements wire.Format.
type Format struct{}

// Path implements wire.Format.
func (Format) Path() string { return "responses" }

// Header implements wire.Format.
func (Format) Header(model *samplerv1.Model) http.Header {
	if model.GetResponsesLite() {
		return http.Header{liteHeader: {"true"}}
	}
	return http.Header{}
}

// KeyHeader implements wire.Format.
func (Format) KeyHeader(key string) (name, value string) { return wire.Bearer(key) }

// An encoder's body ends within the list of input.
type encoder struct {
	model        *samplerv1.Model
	body         *wire.Body
	choosesTools bool
	// links has one for the body before its input, and then one for each item of that.
	links []link
}

type head struct {
	Model             string             `json:"model"`
	Stream            bool               `json:"stream"`
	Store             bool               `json:"store"`
	Reasoning         *reasoningSettings `json:"reasoning,omitempty"`
	Include           []string           `json:"include,omitempty"`
	ParallelToolCalls *bool              `json:"parallel_tool_calls,omitempty"`
}

type reasoningSettings struct {
	Effort  string `json:"effort"`
	Context string `json:"context,omitempty"`
}

func newHead(setup *samplerv1.Setup) head {
	model := setup.GetModel()
	h := head{Model: model.GetName(), Stream: true}
	// A model that does not reason refuses both of these.
	if effort := cmp.Or(setup.GetReasoningEffort(), model.GetDefaultReasoningEffort()); effort != "" {
		h.Reasoning, h.Include = &reasoningSettings{Effort: effort}, []string{"reasoning.encrypted_content"}
		if model.GetResponsesLite() {
			h.Reasoning.Context = "all_turns"
		}
	}
	if takesToolSettings(setup) {
		h.ParallelToolCalls = new(model.GetParallelToolCalls() && !model.GetResponsesLite())
	}
	return h
}

func takesToolSettings(setup *samplerv1.Setup) bool {
	return len(setup.GetTools()) > 0 || setup.GetModel().GetResponsesLite()
}

// NewEncoder implements wire.Format.
func (Format) NewEncoder(setup *samplerv1.Setup, body *wire.Body) wire.Encoder {
	e := &encoder{model: setup.GetModel(), body: body, choosesTools: takesToolSettings(setup)}
	instructions, tools := e.model.GetInstructions(), setup.GetTools()
	body.Open(newHead(setup))
	if e.model.GetResponsesLite() {
		e.startLite(instructions, tools)
		return e
	}
	if instructions != "" {
		body.Syntax(`,"instructions":`)
		body.Instructions(wire.JSON(instructions))
	}
	if len(tools) > 0 {
		body.Syntax(`,"tools":`)
		e.writeTools(tools)
	}
	e.link(func() { body.Syntax(`,"input":[`) })
	return e
}

// startLite sends as input what the ordinary form has fields for.
func (e *encoder) startLite(instructions string, tools []*samplerv1.Tool) {
	e.link(func() { e.body.Syntax(`,"input":[`) })
	if len(tools) > 0 {
		e.link(func() {
			e.body.Syntax(`{"type":"additional_tools","role":"developer","tools":`)
			e.writeTools(tools)
			e.body.Syntax("}")
		})
	}
	if instructions != "" {
		e.link(func() {
			e.body.Instructions(encodeItem(wire.Message(spindlev1.Role_ROLE_DEVELOPER, instructions), e.model))
		})
	}
}

// link writes a piece of the setup.
func (e *encoder) link(write func()) {
	e.separate(e.body)
	write()
	e.links = append(e.links, link{end: e.body.Len(), sum: sumOf(0, bytes.Join(e.body.Pages(), nil))})
}

func (e *encoder) separate(body *wire.Body) {
	if len(e.links) > 1 {
		body.Syntax(",")
	}
}

func (e *encoder) Add(item wire.Entry) {
	data := encodeItem(item.Item, e.model)
	sum := sumOf(e.links[len(e.links)-1].sum, data)
	e.separate(e.body)
	e.body.Item(item.Index, data)
	e.links = append(e.links, link{end: e.body.Len(), sum: sum})
}

func (e *encoder) Finish(header *samplerv1.Header) wire.Encoded {
	body := e.body.Fork()
	if header.GetCompact() {
		e.separate(body)
		body.Syntax(`{"type":"compaction_trigger"}`)
	}
	body.Syntax("]")
	c := &chain{model: e.model, body: body, links: slices.Clip(e.links), inputEnd: body.Len(), tail: e.newTail(header), compacts: header.GetCompact()}
	body.Close(c.tail)
	return wire.Encoded{Body: body, Chain: c}
}

// A tail has the settings that may differ from step to step.
type tail struct {
	MaxOutputTokens int64             `json:"max_output_tokens,omitempty"`
	ToolChoice      string            `json:"tool_choice,omitempty"`
	PromptCacheKey  string            `json:"prompt_cache_key,omitempty"`
	Text            textSettings      `json:"text,omitzero"`
	ClientMetadata  map[string]string `json:"client_metadata,omitempty"`
}

type textSettings struct {
	Verbosity string      `json:"verbosity,omitempty"`
	Format    *jsonFormat `json:"format,omitempty"`
}

type jsonFormat struct {
	Type   string          `json:"type"`
	Name   string          `json:"name"`
	Strict bool            `json:"strict"`
	Schema json.RawMessage `json:"schema"`
}

func (e *encoder) newTail(header *samplerv1.Header) tail {
	t := tail{
		MaxOutputTokens: wire.OutputLimit(e.model, header), PromptCacheKey: header.GetCacheKey(),
		ClientMetadata: header.GetClientMetadata(), Text: textSettings{Verbosity: e.model.GetDefaultVerbosity()},
	}
	if e.choosesTools {
		if t.ToolChoice = "auto"; header.GetForbidToolCalls() {
			t.ToolChoice = "none"
		}
	}
	if len(t.PromptCacheKey) > maxCacheKeyBytes {
		t.PromptCacheKey = fmt.Sprintf("%x", sha256.Sum256([]byte(t.PromptCacheKey)))
	}
	if schema := header.GetOutputSchema(); len(schema) > 0 {
		t.Text.Format = &jsonFormat{Type: "json_schema", Name: "answer", Strict: wire.OpenAISchemas.Has(schema), Schema: schema}
	}
	return t
}
