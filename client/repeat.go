package client

import (
	"context"
	"crypto/rand"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

const (
	idempotencyHeader = "idempotency-key"

	firstPause   = 20 * time.Millisecond
	longestPause = time.Second
)

// repeat makes a call until the server is available, and its tenant within its quotas.
func (c *Client) repeat(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	ctx = withIdempotencyKey(ctx, request)
	wait := outage{patience: c.patience}
	for {
		if err := invoke(ctx, method, request, reply, conn, options...); !wait.sitOut(ctx, err) {
			return err
		}
	}
}

// withIdempotencyKey uses the header, which leaves the caller's request as it was.
func withIdempotencyKey(ctx context.Context, request any) context.Context {
	change, isChange := request.(interface{ GetIdempotencyKey() string })
	if !isChange || change.GetIdempotencyKey() != "" {
		return ctx
	}
	if headers, _ := metadata.FromOutgoingContext(ctx); len(headers[idempotencyHeader]) > 0 {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, idempotencyHeader, rand.Text())
}

// An outage paces the attempts to reach a server, from the first that fails.
type outage struct {
	patience time.Duration
	began    time.Time
	pause    time.Duration
}

// sitOut pauses and reports true if another attempt should follow the one that gave err.
func (o *outage) sitOut(ctx context.Context, err error) bool {
	advised := retryHint(err)
	if status.Code(err) != codes.Unavailable && advised == 0 {
		return false
	}
	if o.began.IsZero() {
		o.began = time.Now()
	}
	o.pause = max(min(max(2*o.pause, firstPause), longestPause), advised)
	if time.Since(o.began)+o.pause > o.patience {
		return false
	}
	select {
	case <-time.After(o.pause):
		return true
	case <-ctx.Done():
		return false
	}
}

// retryHint returns how long a server asks for before another attempt, or zero.
func retryHint(err error) time.Duration {
	for _, detail := range status.Convert(err).Details() {
		if hint, is := detail.(*errdetails.RetryInfo); is {
			return hint.GetRetryDelay().AsDuration()
		}
	}
	return 0
}

// end notes that the server is back.
func (o *outage) end() { *o = outage{patience: o.patience} }
