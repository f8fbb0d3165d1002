// Package telemetry exports traces by OTLP, as OpenTelemetry's own environment
// variables direct.
package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/credentials"

	"github.com/spindle/spindle/internal/outbound"
)

const flushTimeout = 3 * time.Second

// Tracing returns a service's tracer provider, and a function that flushes and
// stops it. The provider is nil unless an OTLP endpoint is configured.
func Tracing(ctx context.Context, service string, route *outbound.Route) (trace.TracerProvider, func(), error) {
	if traceSetting("ENDPOINT") == "" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return nil, func() {}, nil
	}
	exporter, err := newExporter(ctx, route)
	if err != nil {
		return nil, nil, fmt.Errorf("set up trace export: %w", err)
	}
	provider := sdktrace.NewTracerProvider(
		sdktrace.WithBatcher(exporter),
		sdktrace.WithResource(resource.NewSchemaless(attribute.String("service.name", "spindle-"+service))),
	)
	return provider, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		_ = provider.Shutdown(ctx) // The SDK has logged whatever it could not export.
	}, nil
}

// newExporter leaves the proxy to the exporters, which read the same variables as the route.
func newExporter(ctx context.Context, route *outbound.Route) (sdktrace.SpanExporter, error) {
	var overHTTP []otlptracehttp.Option
	var overGRPC []otlptracegrpc.Option
	if len(route.ExtraCAs()) > 0 && usesDefaultTLS() {
		overHTTP = append(overHTTP, otlptracehttp.WithTLSClientConfig(route.TLS()))
		overGRPC = append(overGRPC, otlptracegrpc.WithTLSCredentials(credentials.NewTLS(route.TLS())))
	}
	switch protocol := traceSetting("PROTOCOL"); protocol {
	case "", "http/protobuf":
		return otlptracehttp.New(ctx, overHTTP...)
	case "grpc":
		return otlptracegrpc.New(ctx, overGRPC...)
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q: use http/protobuf or grpc", protocol)
	}
}

// usesDefaultTLS reports whether the variables ask for TLS, and say nothing more of it. An option would override them.
func usesDefaultTLS() bool {
	return strings.HasPrefix(strings.ToLower(traceSetting("ENDPOINT")), "https://") && !strings.EqualFold(traceSetting("INSECURE"), "true") &&
		traceSetting("CERTIFICATE") == "" && traceSetting("CLIENT_CERTIFICATE") == ""
}

func traceSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}
