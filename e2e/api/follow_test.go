package api_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	oteltrace "go.opentelemetry.io/otel/trace"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestDeltasAddUpForAFollowerThatJoinsInMidMessage(t *testing.T) {
	t.Parallel()
	held, release := gate()
	rest := strings.Repeat("é and more ", 1000)
	c := newCluster(t, steps(reply{scripted.Delta("so "), scripted.Delta("far "), scripted.Hold(held), scripted.TextIn(2000, rest)}))
	thread := c.newThread()
	thread.send("go")
	early := thread.follow(0, func(e *spindlev1.Event) bool { return strings.HasSuffix(e.GetDelta().GetText(), "far ") })
	cursor := int64(len(stored(t, 0, early)))

	var text strings.Builder
	release = sync.OnceFunc(release)
	late := thread.follow(cursor, func(event *spindlev1.Event) bool {
		release()
		if delta := event.GetDelta(); delta != nil {
			equal(t, "offset", delta.GetOffset(), int64(text.Len()))
			text.WriteString(delta.GetText())
		}
		return event.GetItemCompleted() != nil
	})
	equal(t, "stored events", stored(t, cursor, late), []string{"agent_message"})
	equal(t, "the deltas", text.String(), "so far "+rest)
	equal(t, "the item", late[len(late)-1].GetItemCompleted().GetId(), late[0].GetDelta().GetItemId())
}

func TestAFollowerThatDoesNotReadHoldsNothingUpAndMissesNothingStored(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	c := newCluster(t, steps(reply{scripted.TextIn(100, strings.Repeat("x", 500_000))}))
	thread := c.create(&spindlev1.CreateThreadRequest{NoEnvironment: true})
	stalled := must(c.threads.FollowEvents(t.Context(), &spindlev1.FollowEventsRequest{ThreadId: thread.id}))(t)
	must(stalled.Header())(t)
	for range 12 {
		thread.ask("more")
	}
	var events []*spindlev1.Event
	for last := thread.get().GetLastSeq(); len(events) == 0 || events[len(events)-1].GetSeq() != last; {
		events = append(events, must(stalled.Recv())(t).GetEvents()...)
	}
	equal(t, "stored events", len(stored(t, 0, events)), int(thread.get().GetLastSeq()))
}

func TestOneTraceSpansTheServices(t *testing.T) {
	t.Parallel()
	recorders := map[string]*tracetest.SpanRecorder{"orchestrator": {}, "sampler": {}, "executor": {}, "metadata": {}}
	model := scripted.Sequence(reply{scripted.StreamError("server_is_overloaded", "confidential")}, reply{scripted.Command("echo confidential")}, done)
	c := newCluster(t, model, options{tracing: func(service string) oteltrace.TracerProvider {
		return trace.NewTracerProvider(trace.WithSpanProcessor(recorders[service]))
	}})
	thread := c.newThread()
	turn := thread.ask("confidential")
	equal(t, "the fact's trace", c.fact(turn.GetId()).GetTraceId(), turn.GetTraceId())
	for service, want := range map[string][]string{
		"orchestrator": {"invoke_agent", "chat ", "execute_tool exec_command"},
		"sampler":      {"SamplerService/Sample"},
		"executor":     {"ExecutorService/Exec", "ExecutorService/FinishTurn"},
	} {
		var names []string
		for _, span := range recorders[service].Started() {
			if span.SpanContext().TraceID().String() == turn.GetTraceId() {
				names = append(names, span.Name())
				equal(t, "whether "+span.Name()+" is the root", !span.Parent().IsValid(), span.Name() == "invoke_agent")
			}
		}
		contains(t, strings.Join(names, " "), want...)
	}

	described := map[string][]string{}
	eventually(t, "the turn's span to end", func() bool {
		clear(described)
		for _, span := range recorders["orchestrator"].Ended() {
			described[span.Name()] = append(described[span.Name()], new(attribute.NewSet(span.Attributes()...)).Encoded(attribute.DefaultEncoder()))
		}
		return described["invoke_agent"] != nil
	})
	requests := described["chat gpt-5.5"]
	equal(t, "requests", len(requests), 3)
	contains(t, requests[0], "error.type=ERROR_CODE_PROVIDER_UNAVAILABLE", "spindle.attempt=1")
	contains(t, requests[1], "gen_ai.operation.name=chat", "gen_ai.request.model=gpt-5.5", "gen_ai.provider.name="+turn.GetSettings().GetModelProvider(),
		"gen_ai.response.time_to_first_chunk=", "gen_ai.usage.output_tokens=", "spindle.attempt=2")
	contains(t, described["invoke_agent"][0], "gen_ai.conversation.id="+thread.id, fmt.Sprint("gen_ai.usage.input_tokens=", turn.GetUsage().GetInputTokens()))
	contains(t, described["execute_tool exec_command"][0], "gen_ai.tool.name=exec_command", "gen_ai.tool.call.id=")
	for service, recorder := range recorders {
		equal(t, "whether the spans of the "+service+" say what was said", strings.Contains(fmt.Sprint(tracetest.SpanStubsFromReadOnlySpans(recorder.Ended())), "confidential"), false)
	}
}
