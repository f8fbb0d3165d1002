package telemetry

import (
	"os"
	"strings"
)

// CapturesContent reports whether the operator wants what users, models and tools say in traces.
func CapturesContent() bool {
	return strings.EqualFold(os.Getenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"), "true")
}
