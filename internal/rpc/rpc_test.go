package rpc_test

import (
	"context"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/internal/rpc"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
)

func TestOnlyHealthNeedsNoToken(t *testing.T) {
	for _, row := range []struct {
		server, client string
		want           codes.Code
	}{{"secret", "secret", codes.Unimplemented}, {"secret", "other", codes.Unauthenticated}, {"", "", codes.Unauthenticated}} {
		listener, err := rpc.Listen(t.Context(), "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		if _, err := rpc.Listen(t.Context(), listener.Addr().String()); err == nil || !strings.Contains(err.Error(), "--listen") {
			t.Errorf("a taken port gave %v", err)
		}
		ctx, stop := context.WithCancel(t.Context())
		served := make(chan error)
		go func() { served <- rpc.Serve(ctx, rpc.Mesh{Token: row.server}.NewServer(), listener) }()
		conn, err := rpc.Mesh{Token: row.client}.Dial(listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		if _, err := metadatav1.NewMetadataServiceClient(conn).ResolveKey(ctx, nil); status.Code(err) != row.want {
			t.Errorf("%+v: %v", row, err)
		}
		if _, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, nil); err != nil {
			t.Error(err)
		}
		conn.Close()
		stop()
		if err := <-served; err != nil {
			t.Error(err)
		}
	}
}
