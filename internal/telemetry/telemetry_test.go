package telemetry_test

import (
	"crypto/x509"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/telemetry"
)

func TestSpansAreExportedOnlyToAConfiguredEndpoint(t *testing.T) {
	for _, name := range []string{"ENDPOINT", "TRACES_ENDPOINT", "PROTOCOL", "TRACES_PROTOCOL", "COMPRESSION", "CERTIFICATE", "INSECURE"} {
		t.Setenv("OTEL_EXPORTER_OTLP_"+name, "")
	}
	t.Setenv("OTEL_SDK_DISABLED", "")
	if provider, _, err := telemetry.Tracing(t.Context(), "sampler", outbound.Direct()); provider != nil || err != nil {
		t.Fatalf("with no endpoint: %v, %v", provider, err)
	}
	received := make(chan string, 1)
	collector := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		received <- r.URL.Path + string(body)
	}))
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	route, err := outbound.New(outbound.Config{ExtraCAs: []*x509.Certificate{collector.Certificate()}})
	if err != nil {
		t.Fatal(err)
	}
	provider, flush, err := telemetry.Tracing(t.Context(), "sampler", route)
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
