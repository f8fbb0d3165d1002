package tracecontent_test

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
	"go.opentelemetry.io/otel/sdk/trace"

	"github.com/spindle/spindle/internal/captest"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/features/tracecontent"
)

func TestASpansContentIsBounded(t *testing.T) {
	captest.Cap(t)
	long := strings.Repeat("x", 1<<20)
	parts := []*spindlev1.Part{{Kind: &spindlev1.Part_Text{Text: long}}, {Kind: &spindlev1.Part_Text{Text: long}}}
	ctx, span := trace.NewTracerProvider().Tracer("test").Start(t.Context(), "turn")
	registry, turn, arrivals := extension.NewRegistry(tracecontent.Extension(true)), &extension.Turn{Notes: &sync.Map{}}, &extension.Arrivals{}
	for i := range 20 {
		arrivals.Inputs = append(arrivals.Inputs, &extension.Arrival{InputAccepted: &spindlev1.InputAccepted{InputId: strconv.Itoa(i), Input: &spindlev1.Input{Parts: parts}}})
	}
	if err := registry.Screens[0](ctx, turn, arrivals); err != nil {
		t.Fatal(err)
	}
	run := func(context.Context, extension.Call) (*spindlev1.ToolResult, error) {
		return &spindlev1.ToolResult{Parts: parts}, nil
	}
	if _, err := registry.Interceptors[0](ctx, turn, extension.Tool{}, extension.Call{ToolCall: &spindlev1.ToolCall{Arguments: long}}, run); err != nil {
		t.Fatal(err)
	}
	registry.Cleanup[0](ctx, turn, &extension.Ending{Record: &spindlev1.Turn{Answer: long}})

	got := map[string]string{}
	for _, attribute := range span.(trace.ReadOnlySpan).Attributes() {
		got[string(attribute.Key)] = attribute.Value.AsString()
	}
	if inputs := gjson.Get(got["gen_ai.input.messages"], "#").Int(); inputs != 16 {
		t.Errorf("it has %d inputs, want 16", inputs)
	}
	for what, text := range map[string]string{
		"an input": gjson.Get(got["gen_ai.input.messages"], "15.parts.0.content").Str, "the answer": gjson.Get(got["gen_ai.output.messages"], "0.parts.0.content").Str,
		"the arguments": got["gen_ai.tool.call.arguments"], "the result": got["gen_ai.tool.call.result"],
	} {
		if !strings.HasPrefix(text, long[:16000]) || len(text) > 16<<10 {
			t.Errorf("it has %d bytes of %s, want 16 KiB", len(text), what)
		}
	}
}
