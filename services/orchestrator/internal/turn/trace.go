package turn

import (
	"cmp"
	"context"
	"crypto/sha256"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0" // The last to have the GenAI conventions.
	"go.opentelemetry.io/otel/trace"

	"github.com/spindle/spindle/internal/telemetry"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// nameSpan gives a span its operation, and its subject if it has one.
func nameSpan(span trace.Span, operation, subject attribute.KeyValue) {
	span.SetName(strings.TrimSpace(operation.Value.AsString() + " " + subject.Value.AsString()))
	if span.SetAttributes(operation); subject.Value.AsString() != "" {
		span.SetAttributes(subject)
	}
}

func failSpan(span trace.Span, kind string) {
	span.SetStatus(codes.Error, kind)
	span.SetAttributes(semconv.ErrorTypeKey.String(kind))
}

func usageAttributes(usage *spindlev1.Usage) []attribute.KeyValue {
	if usage == nil {
		return nil
	}
	return []attribute.KeyValue{
		semconv.GenAIUsageInputTokensKey.Int64(usage.GetInputTokens()),
		semconv.GenAIUsageCacheReadInputTokensKey.Int64(usage.GetCachedInputTokens()),
		semconv.GenAIUsageCacheCreationInputTokensKey.Int64(usage.GetCacheWriteInputTokens()),
		semconv.GenAIUsageOutputTokensKey.Int64(usage.GetOutputTokens()),
		semconv.GenAIUsageReasoningOutputTokensKey.Int64(usage.GetReasoningOutputTokens()),
	}
}

// startTrace derives the trace's id from the turn's, so that all its owners add to one trace. From then on, the logger names both.
func (c *Config) startTrace(ctx context.Context, turn *thread.Turn) (context.Context, trace.Span) {
	key, sum := c.Thread.Key, sha256.Sum256([]byte(turn.ID()))
	traceID := trace.TraceID(sum[:])
	c.Logger = c.Logger.With("tenant", key.Tenant.String(), "turn", turn.ID(), telemetry.TraceKey, traceID.String())
	ctx, span := c.Tracer.Start(trace.ContextWithSpanContext(ctx, trace.SpanContext{}.WithTraceID(traceID)), "invoke_agent")
	if span.IsRecording() {
		nameSpan(span, semconv.GenAIOperationNameInvokeAgent, semconv.GenAIAgentName(turn.Agent.GetName()))
		span.SetAttributes(semconv.GenAIConversationID(key.ID.String()), attribute.String("spindle.tenant.id", key.Tenant.String()), attribute.String("spindle.turn.id", turn.ID()))
	}
	return ctx, span
}

// recordedTrace returns the id of the turn's trace. It is empty unless that is recorded.
func recordedTrace(ctx context.Context) string {
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		return span.SpanContext().TraceID().String()
	}
	return ""
}

// traceEnding follows the commit of the turn's end.
func (t *runner) traceEnding(ctx context.Context, record *spindlev1.Turn) {
	settings, failure := record.GetSettings(), record.GetError()
	fields := []any{
		"status", record.GetStatus().String(), "model", settings.GetModel(), "duration_ms", record.GetProfile().GetDurationMs(), "tokens", record.GetUsage().GetTotalTokens(),
	}
	if failure != nil {
		fields = append(fields, "code", failure.GetCode().String())
	}
	t.Logger.Info("a turn ended", fields...)
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.SetAttributes(append(usageAttributes(record.GetUsage()), attribute.String("spindle.turn.status", record.GetStatus().String()),
			semconv.GenAIRequestModel(settings.GetModel()), semconv.GenAIProviderNameKey.String(settings.GetModelProvider()))...)
		if failure != nil {
			failSpan(span, failure.GetCode().String())
		}
	}
}

// A requestTrace is the span of one request to a model.
type requestTrace struct {
	trace.Span
	turn *runner
	step *step
	// sent is zero once something has arrived.
	sent time.Time
}

func (t *runner) traceRequest(ctx context.Context, s *step) (context.Context, *requestTrace) {
	s.requests++
	ctx, span := t.Tracer.Start(ctx, "chat", trace.WithSpanKind(trace.SpanKindClient))
	if span.IsRecording() {
		nameSpan(span, semconv.GenAIOperationNameChat, semconv.GenAIRequestModel(s.model.GetName()))
		span.SetAttributes(semconv.GenAIProviderNameKey.String(s.model.GetProvider()), semconv.GenAIConversationID(t.Thread.Key.ID.String()), semconv.GenAIRequestStream(true),
			attribute.Int("spindle.step", int(s.number)), attribute.Int("spindle.attempt", s.requests), attribute.Bool("spindle.compaction", s.compaction != nil))
	}
	return ctx, &requestTrace{Span: span, turn: t, step: s, sent: time.Now()}
}

// arrived takes the last of some events. It leaves out a failure's message, in which a provider may quote the prompt.
func (r *requestTrace) arrived(last *samplerv1.SampleEvent) {
	if failure := last.GetFailed(); failure != nil {
		code := failure.GetError().GetCode().String()
		r.turn.Logger.Info("a model request failed", "model", r.step.model.GetName(), "step", r.step.number, "attempt", r.step.requests, "code", code)
		failSpan(r.Span, code)
	}
	if !r.IsRecording() {
		return
	}
	if !r.sent.IsZero() && last.GetFailed() == nil {
		r.SetAttributes(semconv.GenAIResponseTimeToFirstChunk(time.Since(r.sent).Seconds()))
		r.sent = time.Time{}
	}
	r.SetAttributes(usageAttributes(cmp.Or(last.GetCompleted().GetUsage(), last.GetFailed().GetUsage()))...)
}

// traceCall takes the name of a tool that exists, or none.
func (p *callPath) traceCall(ctx context.Context, tool string, call *spindlev1.Item) (context.Context, trace.Span) {
	ctx, span := p.tracer.Start(ctx, "execute_tool")
	if span.IsRecording() {
		nameSpan(span, semconv.GenAIOperationNameExecuteTool, semconv.GenAIToolName(tool))
		span.SetAttributes(semconv.GenAIToolCallID(call.GetId()))
	}
	return ctx, span
}

func traceResult(span trace.Span, result *spindlev1.ToolResult) {
	if status := result.GetStatus(); status != spindlev1.ToolStatus_TOOL_STATUS_COMPLETED {
		failSpan(span, status.String())
	}
}
