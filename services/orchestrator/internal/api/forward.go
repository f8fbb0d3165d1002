package api

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/spindle/spindle/services/orchestrator/internal/api/once"
	"github.com/spindle/spindle/services/orchestrator/internal/audit"
	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/siblings"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
)

const (
	claimInterval  = 100 * time.Millisecond
	takeoverLeases = 3
)

// A forwarder lets any node take any request. One for a thread that is loaded
// elsewhere goes to that node under the caller's own key or, if that node is
// dead, waits until the thread can be taken over.
type forwarder struct {
	siblings *siblings.Set
	lease    time.Duration
}

func (f *forwarder) intercept(ctx context.Context, request any, call *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	failure := fault.New(fault.KindUnavailable, "the orchestrator that has the thread cannot be reached: try again")
	for giveUp := time.Now().Add(takeoverLeases * f.lease); ; time.Sleep(claimInterval) {
		response, err := next(ctx, request)
		owner, elsewhere := errors.AsType[*store.OwnedElsewhereError](err)
		if !elsewhere {
			return response, err
		}
		headers, _ := metadata.FromIncomingContext(ctx)
		if time.Now().After(giveUp) || ctx.Err() != nil {
			return nil, failure
		}
		if owner.Address == "" {
			continue
		}
		// A forward that gets no answer may have been carried out, so repeating it must be safe.
		if keyed, ok := request.(once.Request); ok && keyed.GetIdempotencyKey() == "" && len(headers.Get(once.Header)) == 0 {
			headers.Set(once.Header, uuid.NewString())
			ctx = metadata.NewIncomingContext(ctx, headers)
		}
		response, err = f.forward(ctx, owner.Address, call.FullMethod, headers, request)
		switch status.Code(err) {
		case codes.Unavailable:
			failure = err
		case codes.Canceled: // The owner has stopped answering.
		default:
			return response, err
		}
	}
}

func (f *forwarder) forward(ctx context.Context, address, method string, headers metadata.MD, request any) (any, error) {
	peer, err := f.siblings.Conn(address)
	if err != nil {
		return nil, err
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watching.Go(func() { f.awaitSilence(ctx, peer); cancel() })

	id, origin := audit.From(ctx).Origin()
	outgoing := metadata.NewOutgoingContext(ctx, metadata.MD{
		"authorization": headers.Get("authorization"), once.Header: headers.Get(once.Header), originHeader: {id.String(), origin},
	})
	response := &emptypb.Empty{} // It keeps every field as an unknown one, and so gives the same bytes back.
	return response, peer.Invoke(outgoing, method, request, response)
}

// awaitSilence tells a request that takes long from a peer that is frozen. It returns when the peer fails a health check.
func (f *forwarder) awaitSilence(ctx context.Context, peer *grpc.ClientConn) {
	for err := error(nil); err == nil; {
		_ = chore.Sleep(ctx, f.lease/2)
		check, cancel := context.WithTimeout(ctx, f.lease/2)
		_, err = grpc_health_v1.NewHealthClient(peer).Check(check, &grpc_health_v1.HealthCheckRequest{})
		cancel()
	}
}
