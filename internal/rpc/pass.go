package rpc

import (
	"context"
	"crypto/subtle"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
)

const (
	tokenHeader  = "spindle-service-token" //nolint:gosec // A header's name.
	memberHeader = "spindle-member"
	healthPrefix = "/grpc.health.v1.Health/"
	misdirected  = "another service has that address now"
)

// A pass is both sides of the check between services.
type pass struct {
	token string
	// member is whom a client means to call, or who a server is. It may be empty.
	member string
}

func (p pass) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	if p.member == "" {
		return map[string]string{tokenHeader: p.token}, nil
	}
	return map[string]string{tokenHeader: p.token, memberHeader: p.member}, nil
}

func (pass) RequireTransportSecurity() bool { return false }

// admit runs before a stream is created, so a stranger's message is never read.
func (p pass) admit(ctx context.Context, call *tap.Info) (context.Context, error) {
	if meant := call.Header.Get(memberHeader); len(meant) > 0 && meant[0] != p.member {
		return nil, status.Error(codes.Unavailable, misdirected)
	}
	if strings.HasPrefix(call.FullMethodName, healthPrefix) {
		return ctx, nil
	}
	given := call.Header.Get(tokenHeader)
	if p.token == "" || len(given) != 1 || subtle.ConstantTimeCompare([]byte(given[0]), []byte(p.token)) != 1 {
		return nil, status.Error(codes.Unauthenticated, "wrong service token: give every service the same SPINDLE_SERVICE_TOKEN")
	}
	return ctx, nil
}

// IsMisdirected reports whether a call was refused, unread, because it reached another member than it named.
func IsMisdirected(err error) bool {
	refusal := status.Convert(err)
	return refusal.Code() == codes.Unavailable && refusal.Message() == misdirected
}
