// Package tracecontent adds to traces what users, models and tools say, for an operator who asks for that.
package tracecontent

import (
	"context"
	"encoding/json"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
)

// These keep a span within what collectors take.
const (
	maxTextBytes = 16 << 10
	maxInputs    = 16
)

// Extension adds nothing unless it is wanted.
func Extension(wanted bool) extension.Extension {
	return func(registry *extension.Registry) {
		if wanted {
			registry.Screens = append(registry.Screens, recordInputs)
			registry.Interceptors = append(registry.Interceptors, recordCall)
			registry.Cleanup = append(registry.Cleanup, recordAnswer)
		}
	}
}

// A message has the form that OpenTelemetry's conventions give.
type message struct {
	Role         string `json:"role"`
	Parts        []part `json:"parts"`
	FinishReason string `json:"finish_reason,omitempty"`
	inputID      string
}

type part struct {
	Type    string `json:"type"`
	Content string `json:"content"`
}

func saying(content string) []part { return []part{{"text", text.Head(content, maxTextBytes)}} }

func textOf(parts []*spindlev1.Part) (joined string) {
	for _, p := range parts {
		joined += text.Head(p.GetText(), maxTextBytes-len(joined))
	}
	return joined
}

func recordMessages(ctx context.Context, key attribute.Key, messages ...message) {
	encoded, _ := json.Marshal(messages) // Strings always encode.
	trace.SpanFromContext(ctx).SetAttributes(key.String(string(encoded)))
}

type inputsKey struct{}

func recordInputs(ctx context.Context, turn *extension.Turn, arrivals *extension.Arrivals) error {
	noted, _ := turn.Notes.Load(inputsKey{})
	inputs, _ := noted.([]message)
	for _, arrival := range arrivals.Inputs {
		// An input is shown again after a compaction.
		known := slices.ContainsFunc(inputs, func(m message) bool { return m.inputID == arrival.GetInputId() })
		if !known && arrival.Refusal == nil && len(inputs) < maxInputs {
			inputs = append(inputs, message{Role: "user", Parts: saying(textOf(arrival.GetInput().GetParts())), inputID: arrival.GetInputId()})
			turn.Notes.Store(inputsKey{}, inputs)
			recordMessages(ctx, semconv.GenAIInputMessagesKey, inputs...)
		}
	}
	return nil
}

func recordCall(ctx context.Context, _ *extension.Turn, _ extension.Tool, call extension.Call,
	next func(context.Context, extension.Call) (*spindlev1.ToolResult, error),
) (*spindlev1.ToolResult, error) {
	span := trace.SpanFromContext(ctx)
	span.SetAttributes(semconv.GenAIToolCallArgumentsKey.String(text.Head(call.GetArguments(), maxTextBytes)))
	result, err := next(ctx, call)
	if err == nil {
		span.SetAttributes(semconv.GenAIToolCallResultKey.String(textOf(result.GetParts())))
	}
	return result, err
}

func recordAnswer(ctx context.Context, _ *extension.Turn, ending *extension.Ending) {
	if answer := ending.Record.GetAnswer(); answer != "" {
		recordMessages(ctx, semconv.GenAIOutputMessagesKey, message{Role: "assistant", Parts: saying(answer), FinishReason: "stop"})
	}
}
