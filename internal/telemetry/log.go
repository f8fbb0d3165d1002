package telemetry

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"

	"go.opentelemetry.io/otel/trace"
)

// TraceKey names a trace's id in a log record.
const TraceKey = "trace_id"

// Logger returns the services' logger, as SPINDLE_LOG and SPINDLE_LOG_FORMAT direct. A record
// that is logged with the context of a span has the id of its trace.
func Logger(out io.Writer, usual slog.Level) (*slog.Logger, error) {
	if name := os.Getenv("SPINDLE_LOG"); name != "" && usual.UnmarshalText([]byte(name)) != nil {
		return nil, fmt.Errorf("SPINDLE_LOG is %q: use debug, info, warn or error", name)
	}
	switch format, options := os.Getenv("SPINDLE_LOG_FORMAT"), (&slog.HandlerOptions{Level: usual}); format {
	case "", "text":
		return slog.New(traced{slog.NewTextHandler(out, options)}), nil
	case "json":
		return slog.New(traced{slog.NewJSONHandler(out, options)}), nil
	default:
		return nil, fmt.Errorf("SPINDLE_LOG_FORMAT is %q: use text or json", format)
	}
}

type traced struct{ slog.Handler }

func (h traced) Handle(ctx context.Context, record slog.Record) error {
	if span := trace.SpanContextFromContext(ctx); span.HasTraceID() {
		record = record.Clone()
		record.AddAttrs(slog.String(TraceKey, span.TraceID().String()))
	}
	return h.Handler.Handle(ctx, record)
}

func (h traced) WithAttrs(attrs []slog.Attr) slog.Handler { return traced{h.Handler.WithAttrs(attrs)} }

func (h traced) WithGroup(name string) slog.Handler { return traced{h.Handler.WithGroup(name)} }
