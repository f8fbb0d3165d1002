// Package responses speaks OpenAI's Responses API, without state on the provider's side.
package responses

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
)

// maxCacheKeyBytes is the longest prompt_cache_key that OpenAI takes.
const maxCacheKeyBytes = 64

// Format implements wire.Format.
type Format struct {
	// Origin names the provider in the reasoning that it makes. No other's is sent to it.
	Origin string
}

// Path implements wire.Format.
func (Format) Path() string { return "responses" }

// Authorize implements wire.Format.
func (Format) Authorize(header http.Header, key string) { header.Set("Authorization", "Bearer "+key) }

type head struct {
	Model             string             `json:"model"`
	Stream            bool               `json:"stream"`
	Store             bool               `json:"store"`
	Reasoning         *reasoningSettings `json:"reasoning,omitempty"`
	Include           []string           `json:"include,omitempty"`
	Instructions      string             `json:"instructions,omitempty"`
	Tools             []tool             `json:"tools,omitempty"`
	ToolChoice        string             `json:"tool_choice,omitempty"`
	ParallelToolCalls *bool              `json:"parallel_tool_calls,omitempty"`
}

type reasoningSettings struct {
	Effort string `json:"effort"`
}

type tool struct {
	Type        string          `json:"type"`
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Strict      *bool           `json:"strict,omitempty"`
	Parameters  json.RawMessage `json:"parameters,omitempty"`
	Format      *grammar        `json:"format,omitempty"`
}

type grammar struct {
	Type       string `json:"type"`
	Syntax     string `json:"syntax"`
	Definition string `json:"definition"`
}

// Head implements wire.Format.
func (Format) Head(setup *samplerv1.Setup) ([]byte, error) {
	model := setup.GetModel()
	h := head{Model: model.GetName(), Stream: true, Instructions: model.GetInstructions()}
	// A model that does not reason refuses both of these.
	if effort := cmp.Or(setup.GetReasoningEffort(), model.GetDefaultReasoningEffort()); effort != "" {
		h.Reasoning, h.Include = &reasoningSettings{Effort: effort}, []string{"reasoning.encrypted_content"}
	}
	for _, t := range setup.GetTools() {
		h.Tools = append(h.Tools, encodeTool(t))
	}
	if len(h.Tools) > 0 {
		h.ToolChoice, h.ParallelToolCalls = "auto", new(model.GetParallelToolCalls())
	}
	data, err := marshal(h)
	if err != nil {
		return nil, fmt.Errorf("setup.tools: parameters must be JSON: %w", err)
	}
	return append(bytes.TrimSuffix(data, []byte("}")), `,"input":[`...), nil
}

func encodeTool(t *samplerv1.Tool) tool {
	encoded := tool{Name: t.GetName(), Description: t.GetDescription()}
	if _, freeform := t.GetInput().(*samplerv1.Tool_Grammar); freeform {
		encoded.Type = "custom"
		if t.GetGrammar() != "" {
			encoded.Format = &grammar{Type: "grammar", Syntax: "lark", Definition: t.GetGrammar()}
		}
		return encoded
	}
	// Strict is this API's default, and would make every optional parameter required.
	encoded.Type, encoded.Strict, encoded.Parameters = "function", new(false), t.GetParameters()
	if len(encoded.Parameters) == 0 {
		encoded.Parameters = json.RawMessage(`{"type":"object","properties":{}}`)
	}
	return encoded
}

type tail struct {
	PromptCacheKey string            `json:"prompt_cache_key,omitempty"`
	Text           textSettings      `json:"text,omitzero"`
	ClientMetadata map[string]string `json:"client_metadata,omitempty"`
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

// Tail implements wire.Format.
func (Format) Tail(header *samplerv1.Header, model *samplerv1.Model) ([]byte, error) {
	t := tail{PromptCacheKey: header.GetCacheKey(), ClientMetadata: header.GetClientMetadata(), Text: textSettings{Verbosity: model.GetDefaultVerbosity()}}
	if len(t.PromptCacheKey) > maxCacheKeyBytes {
		t.PromptCacheKey = fmt.Sprintf("%x", sha256.Sum256([]byte(t.PromptCacheKey)))
	}
	if schema := header.GetOutputSchema(); len(schema) > 0 {
		t.Text.Format = &jsonFormat{Type: "json_schema", Name: "answer", Strict: qualifiesAsStrict(schema), Schema: schema}
	}
	data, err := marshal(t)
	switch {
	case err != nil:
		return nil, errors.New("output_schema must be JSON")
	case string(data) == "{}":
		return []byte("]}"), nil
	}
	return append([]byte("],"), data[1:]...), nil
}

// marshal leaves <, > and & as they are: code is full of them.
func marshal(value any) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n")), err
}
