package rpc_test

import (
	"context"
	"strings"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/internal/rpc"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
)

func TestAFailedCallsSpansHaveItsCodeAndNotItsWords(t *testing.T) {
	const words = "no folder is named as the model said"
	spans := tracetest.NewSpanRecorder()
	mesh := rpc.Mesh{Token: "secret", Tracing: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))}
	listener, err := rpc.Listen(t.Context(), "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	server, served := mesh.NewServer(grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { return status.Error(codes.Internal, words) })), make(chan error, 1)
	go func() { served <- rpc.Serve(ctx, server, listener) }()
	conn, err := mesh.Dial(listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	if _, err := metadatav1.NewMetadataServiceClient(conn).ResolveKey(ctx, nil); !strings.Contains(status.Convert(err).Message(), words) {
		t.Errorf("the caller got %v", err)
	}
	conn.Close()
	stop()
	if err := <-served; err != nil {
		t.Error(err)
	}
	server.GracefulStop() // It waits for the handler, and so for the server's span.
	if len(spans.Ended()) != 2 {
		t.Fatalf("%d spans have ended", len(spans.Ended()))
	}
	for _, span := range spans.Ended() {
		if got := span.Status().Description; got != "Internal" {
			t.Errorf("the %s's span says %q", span.SpanKind(), got)
		}
	}
}
