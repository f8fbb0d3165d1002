package telemetry_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/telemetry"
)

func TestSpansAreExportedOnlyToAConfiguredEndpoint(t *testing.T) {
	for _, name := range []string{"ENDPOINT", "TRACES_ENDPOINT", "PROTOCOL", "TRACES_PROTOCOL", "COMPRESSION"} {
		t.Setenv("OTEL_EXPORTER_OTLP_"+name, "")
	}
	t.Setenv("OTEL_SDK_DISABLED", "")
	if provider, _, err := telemetry.Tracing(t.Context(), "sampler"); provider != nil || err != nil {
		t.Fatalf("with no endpoint: %v, %v", provider, err)
	}
	received := make(chan string, 1)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		received <- r.URL.Path + string(body)
	}))
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	provider, flush, err := telemetry.Tracing(t.Context(), "sampler")
	if err != nil {
		t.Fatal(err)
	}
	_, span := provider.Tracer("test").Start(t.Context(), "the-span")
	span.End()
	flush()
	if export := <-received; !strings.HasPrefix(export, "/v1/traces") || !strings.Contains(export, "the-span") || !strings.Contains(export, "spindle-sampler") {
		t.Errorf("export = %q", export)
	}
}
