package rpc

import (
	"context"
	"crypto/subtle"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
)

const tokenHeader = "spindle-service-token" //nolint:gosec // A header's name.

// serviceToken is both sides of the check between services.
type serviceToken string

func (t serviceToken) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{tokenHeader: string(t)}, nil
}

func (serviceToken) RequireTransportSecurity() bool { return false }

// admit runs before a stream is created, so a stranger's message is never read.
func (t serviceToken) admit(ctx context.Context, call *tap.Info) (context.Context, error) {
	if strings.HasPrefix(call.FullMethodName, "/grpc.health.v1.Health/") {
		return ctx, nil
	}
	given := call.Header.Get(tokenHeader)
	if t == "" || len(given) != 1 || subtle.ConstantTimeCompare([]byte(given[0]), []byte(t)) != 1 {
		return nil, status.Error(codes.Unauthenticated, "wrong service token: give every service the same SPINDLE_SERVICE_TOKEN")
	}
	return ctx, nil
}
