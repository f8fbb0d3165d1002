package api

import (
	"context"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/proto"
)

// originHeader has a forwarded request's id and its caller's address.
const originHeader = "spindle-origin"

// callerHeader has the address of whoever a front end calls for. It counts only on the front ends' pipe.
const (
	callerHeader = "spindle-caller"
	pipeNetwork  = "bufconn"
)

// needsNoKey is true of health checks, and of the cluster's methods, which are on its own port behind the service token.
func needsNoKey(method string) bool {
	return strings.HasPrefix(method, healthPrefix) || strings.HasPrefix(method, clusterPrefix)
}

// A grpcGate puts the gate before one of the two servers.
type grpcGate struct {
	*server
	// ofCluster means that its callers are other nodes, whose word on a request's origin counts.
	ofCluster bool
}

func (g grpcGate) visitOf(ctx context.Context, method string) visit {
	v := visit{method: g.methods[method], authorization: strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ",")}
	if origin := metadata.ValueFromIncomingContext(ctx, originHeader); g.ofCluster && len(origin) == 2 {
		v.forwarded, _ = uuid.Parse(origin[0])
		v.address = origin[1]
	} else if from, ok := peer.FromContext(ctx); ok {
		v.address = hostOf(from.Addr.String())
		if caller := metadata.ValueFromIncomingContext(ctx, callerHeader); from.Addr.Network() == pipeNetwork && len(caller) == 1 {
			v.address = caller[0]
		}
	}
	return v
}

func (g grpcGate) unary(ctx context.Context, request any, call *grpc.UnaryServerInfo, next grpc.UnaryHandler) (response any, _ error) {
	if needsNoKey(call.FullMethod) {
		if err := validate(request); err != nil {
			return nil, err
		}
		return next(ctx, request)
	}
	v := g.visitOf(ctx, call.FullMethod)
	v.request, _ = request.(proto.Message)
	err := g.gate(ctx, v, func(ctx context.Context) (answer proto.Message, err error) {
		response, err = next(ctx, request)
		answer, _ = response.(proto.Message)
		return answer, err
	})
	return response, err
}

func (g grpcGate) stream(service any, stream grpc.ServerStream, call *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	if needsNoKey(call.FullMethod) {
		return next(service, stream)
	}
	return g.gate(stream.Context(), g.visitOf(stream.Context(), call.FullMethod), func(ctx context.Context) (proto.Message, error) {
		return nil, next(service, gatedStream{stream, ctx})
	})
}

type gatedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (g gatedStream) Context() context.Context { return g.ctx }

func (g gatedStream) RecvMsg(message any) error {
	if err := g.ServerStream.RecvMsg(message); err != nil {
		return err
	}
	return accept(g.ctx, message.(proto.Message))
}

// SendMsg sends nothing once the caller has lost its role, however much a handler has at hand.
func (g gatedStream) SendMsg(message any) error {
	if err := context.Cause(g.ctx); err != nil {
		return err
	}
	return g.ServerStream.SendMsg(message)
}
