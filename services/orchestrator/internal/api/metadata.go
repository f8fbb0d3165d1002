package api

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const metadataTimeout = 30 * time.Second

func tenantID(ctx context.Context) string { return auth.From(ctx).Tenant.String() }

// askMetadata makes one call, with a deadline.
func askMetadata[Request, Response any](ctx context.Context, call func(context.Context, Request, ...grpc.CallOption) (Response, error), request Request) (Response, error) {
	ctx, cancel := context.WithTimeout(ctx, metadataTimeout)
	defer cancel()
	return call(ctx, request)
}

// onceElsewhere is once for a change that the metadata service commits. If this node is lost
// before the receipt is stored, the repeat reaches that service, where it changes nothing.
func onceElsewhere[Response proto.Message](ctx context.Context, r *receipts, request change, apply func(*thread.Receipt) (Response, error)) (Response, error) {
	return once(ctx, r, request, func(ctx context.Context, receipt *thread.Receipt) (Response, error) {
		response, err := apply(receipt)
		if err != nil {
			return response, err
		}
		return response, r.store.Remember(ctx, auth.From(ctx).Tenant, receipt.Answered(response))
	})
}
