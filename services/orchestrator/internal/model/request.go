package model

import (
	"encoding/json"
	"fmt"

	"github.com/tidwall/gjson"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/prompt"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	metadataKey = "x-codex-turn-metadata"
	// ToolsKey is the field of the metadata that only the body carries.
	ToolsKey = "tool_namespaces_info"
	// MaxHeaderBytes stays under what common proxies take. Larger metadata goes in the body alone.
	MaxHeaderBytes = 8000
)

// These give the fields of the metadata that also travel by themselves, and under which names.
var (
	flatKeys = map[string]string{
		"session_id": "session_id", "thread_id": "thread_id", "turn_id": "turn_id", "parent_turn_id": "parent_turn_id", "root_turn_id": "root_turn_id",
		"installation_id": "x-codex-installation-id", "window_id": "x-codex-window-id",
		"parent_thread_id": "x-codex-parent-thread-id", "subagent_kind": "x-openai-subagent",
	}
	headerKeys = map[string]string{
		"session_id": "session-id", "thread_id": "thread-id", "window_id": "x-codex-window-id",
		"parent_thread_id": "x-codex-parent-thread-id", "subagent_kind": "x-openai-subagent",
	}
)

// A Request is one attempt at a step.
type Request struct {
	Setup        *samplerv1.Setup
	SetupSHA256  string
	Prompt       prompt.Prompt
	OutputSchema []byte
	// CacheKey names the provider's prompt cache.
	CacheKey string
	// Metadata is a JSON object, in ASCII.
	Metadata string
	// Compact asks the provider for its own compaction, and not for an answer.
	Compact bool
	// Summarises keeps the model from calling the tools.
	Summarises bool
	// MaxOutputTokens, if set, bounds the response in place of the model's own limit.
	MaxOutputTokens int64
}

// RequestOf returns the request of the step that a thread has just begun, or is about to try again.
func RequestOf(state *thread.State, setup *samplerv1.Setup) (request Request, err error) {
	request = Request{Setup: setup, SetupSHA256: state.SetupSHA256, Prompt: state.Prompt(), CacheKey: state.RootID, Metadata: state.Turn.MetadataBlob}
	request.MaxOutputTokens = state.Turn.Spending.Reservation.GetMaxOutputTokens()
	if schema := state.Turn.OutputSchema; schema != nil {
		if request.OutputSchema, err = json.Marshal(schema.AsMap()); err != nil {
			return request, fmt.Errorf("encode the output schema: %w", err)
		}
	}
	return request, nil
}

// ForCompaction returns the request for a summary of all but some items, by the provider's own means or by asking in words.
func (r Request) ForCompaction(unread int, remotely bool, words string) Request {
	if r.Prompt, r.OutputSchema, r.Compact = r.Prompt.Without(unread), nil, remotely; !remotely {
		r.Prompt, r.Summarises = r.Prompt.ForSummary(words), true
	}
	return r
}

func (r Request) header(key thread.Key) *samplerv1.Header {
	header := &samplerv1.Header{
		TenantId: key.Tenant.String(), ThreadId: key.ID.String(), CacheKey: r.CacheKey, OutputSchema: r.OutputSchema, Compact: r.Compact, ForbidToolCalls: r.Summarises,
		Prefix: &samplerv1.Header_Setup{Setup: r.Setup}, MaxOutputTokens: r.MaxOutputTokens,
	}
	header.ClientMetadata, header.HttpHeaders = carriers(r.Metadata)
	return header
}

// carriers returns the metadata as a request's body and its headers have it.
func carriers(metadata string) (body, headers map[string]string) {
	if metadata == "" {
		return nil, nil
	}
	body, headers = map[string]string{metadataKey: metadata}, map[string]string{}
	short := make([]byte, 0, len(metadata))
	for key, value := range gjson.Parse(metadata).ForEach {
		if name, flat := flatKeys[key.Str]; flat {
			body[name] = value.Str
		}
		if name, inHeader := headerKeys[key.Str]; inHeader {
			headers[name] = value.Str
		}
		if key.Str != ToolsKey {
			short = append(append(append(append(short, ','), key.Raw...), ':'), value.Raw...)
		}
	}
	if len(short) > 0 && len(short) < MaxHeaderBytes {
		headers[metadataKey] = "{" + string(short[1:]) + "}"
	}
	return body, headers
}
