package rpc

import (
	"context"

	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
)

// discreet gives a failed call's span its code in place of its message, which may quote a user or a model.
type discreet struct{ stats.Handler }

func (d discreet) HandleRPC(ctx context.Context, event stats.RPCStats) {
	if end, is := event.(*stats.End); is && end.Error != nil {
		brief, code := *end, status.Code(end.Error)
		brief.Error = status.Error(code, code.String())
		event = &brief
	}
	d.Handler.HandleRPC(ctx, event)
}
