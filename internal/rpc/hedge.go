package rpc

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

const (
	hedgeAfter = 150 * time.Millisecond
	maxHedges  = 4
)

// Hedged hides a replica that is dying or frozen: a unary call that is UNAVAILABLE, or slow, is
// also made to the next, and the first answer counts. Every method must be safe to repeat, and no
// call's options may receive anything.
func Hedged(replicas grpc.ClientConnInterface) grpc.ClientConnInterface { return hedged{replicas} }

type hedged struct{ grpc.ClientConnInterface }

func (h hedged) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	type answer struct {
		response proto.Message
		err      error
	}
	var attempts sync.WaitGroup
	defer attempts.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan answer, maxHedges)
	for made, failed := 0, 0; ; {
		var slow <-chan time.Time
		if made < maxHedges {
			slow = time.After(hedgeAfter << made)
			made++
			attempts.Go(func() {
				own := response.(proto.Message).ProtoReflect().New().Interface()
				answers <- answer{own, h.ClientConnInterface.Invoke(ctx, method, request, own, options...)}
			})
		}
		select {
		case <-slow:
		case first := <-answers:
			if failed++; status.Code(first.err) != codes.Unavailable || failed == maxHedges {
				proto.Merge(response.(proto.Message), first.response)
				return first.err
			}
		}
	}
}
