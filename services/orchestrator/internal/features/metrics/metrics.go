// Package metrics exports each turn's timing, tokens and tool times to Prometheus.
// No label takes its value from a user or a model, so the series are few.
package metrics

import (
	"cmp"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
)

type turnMetrics struct {
	ttft, ttfm, queueWait, shareWait prometheus.Histogram
	duration, phases, tools          *prometheus.HistogramVec
	tokens, failures                 *prometheus.CounterVec
	requests, retries, cost          prometheus.Counter
}

// Extension returns the extension that records into a Prometheus registry.
func Extension(into prometheus.Registerer) extension.Extension {
	factory := promauto.With(into)
	seconds := func(name, help string) prometheus.HistogramOpts {
		return prometheus.HistogramOpts{Name: "spindle_" + name + "_seconds", Help: help, Buckets: prometheus.ExponentialBuckets(0.001, 2, 23)}
	}
	total := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Name: "spindle_" + name + "_total", Help: help}
	}
	m := &turnMetrics{
		ttft:      factory.NewHistogram(seconds("turn_ttft", "From a turn's start to the model's first token.")),
		ttfm:      factory.NewHistogram(seconds("turn_ttfm", "From a turn's start to its first complete agent message.")),
		queueWait: factory.NewHistogram(seconds("turn_queue_wait", "From accepting an input to starting its turn.")),
		shareWait: factory.NewHistogram(seconds("turn_share_wait", "A turn's waits for its tenant's quota, a model's capacity or a crowded budget.")),
		cost:      factory.NewCounter(total("cost_usd", "What ended turns were charged, in US dollars.")),
		duration:  factory.NewHistogramVec(seconds("turn_duration", "From a turn's start to its end."), []string{"status"}),
		phases:    factory.NewHistogramVec(seconds("turn_phase", "A turn's time in each of the six buckets."), []string{"phase"}),
		tools:     factory.NewHistogramVec(seconds("tool_call", "From a tool call's start to its result."), []string{"tool", "status"}),
		tokens:    factory.NewCounterVec(total("tokens", "Tokens of ended turns, as providers reported them."), []string{"type"}),
		failures:  factory.NewCounterVec(total("turn_failures", "Turns that failed."), []string{"code"}),
		requests:  factory.NewCounter(total("sampling_requests", "Model requests of ended turns, retries included.")),
		retries:   factory.NewCounter(total("sampling_retries", "Model requests of ended turns that were retries.")),
	}
	for _, code := range spindlev1.ErrorCode_name { // A rate needs a series before its first failure.
		m.failures.WithLabelValues(label(code, "ERROR_CODE_"))
	}
	return func(registry *extension.Registry) {
		registry.TurnEnded = append(registry.TurnEnded, m.turnEnded)
		registry.ToolEnded = append(registry.ToolEnded, m.toolEnded)
	}
}

func (m *turnMetrics) turnEnded(fact *spindlev1.TurnFact) {
	profile, usage := fact.GetProfile(), fact.GetUsage()
	observe := func(into prometheus.Observer, ms int64) { into.Observe(float64(ms) / 1000) }
	observe(m.queueWait, profile.GetQueueWaitMs())
	if fact.GetStartTime() == nil {
		return // It was withdrawn from the queue.
	}
	observe(m.duration.WithLabelValues(label(fact.GetStatus().String(), "TURN_STATUS_")), profile.GetDurationMs())
	if fact.GetStatus() == spindlev1.TurnStatus_TURN_STATUS_FAILED {
		m.failures.WithLabelValues(label(fact.GetErrorCode().String(), "ERROR_CODE_")).Inc()
	}
	if profile.TimeToFirstTokenMs != nil {
		observe(m.ttft, profile.GetTimeToFirstTokenMs())
	}
	if profile.TimeToFirstMessageMs != nil {
		observe(m.ttfm, profile.GetTimeToFirstMessageMs())
	}
	for phase, ms := range map[string]int64{
		"before_first_sampling":     profile.GetBeforeFirstSamplingMs(),
		"sampling":                  profile.GetSamplingMs(),
		"compaction":                profile.GetCompactionMs(),
		"between_sampling_overhead": profile.GetBetweenSamplingOverheadMs(),
		"tool_blocking":             profile.GetToolBlockingMs(),
		"after_last_sampling":       profile.GetAfterLastSamplingMs(),
	} {
		observe(m.phases.WithLabelValues(phase), ms)
	}
	for kind, count := range map[string]int64{
		"input":            usage.GetInputTokens(),
		"cached_input":     usage.GetCachedInputTokens(),
		"output":           usage.GetOutputTokens(),
		"reasoning_output": usage.GetReasoningOutputTokens(),
	} {
		m.tokens.WithLabelValues(kind).Add(float64(max(0, count)))
	}
	observe(m.shareWait, profile.GetWaitingForShareMs())
	m.cost.Add(float64(fact.GetSpend().GetNanoUsd()) / 1e9)
	m.requests.Add(float64(profile.GetSamplingRequestCount()))
	m.retries.Add(float64(profile.GetSamplingRetryCount()))
}

func (m *turnMetrics) toolEnded(tool string, status spindlev1.ToolStatus, took time.Duration) {
	m.tools.WithLabelValues(cmp.Or(tool, "unknown"), label(status.String(), "TOOL_STATUS_")).Observe(took.Seconds())
}

func label(enum, prefix string) string { return strings.ToLower(strings.TrimPrefix(enum, prefix)) }
