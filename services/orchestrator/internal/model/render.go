package model

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/roster"
)

// Render returns a request as its provider gets it.
func (c *Conversation) Render(ctx context.Context, request Request) (whole *samplerv1.RenderResponse, _ error) {
	err := c.client.withSampler(ctx, c.key.ID, func(ctx context.Context, sampler roster.Member) error {
		stream, err := samplerv1.NewSamplerServiceClient(sampler.Conn).Render(ctx)
		if err != nil {
			return &lostError{address: sampler.GetAddress(), cause: err, harmless: true}
		}
		err = c.sendItems(ctx, request, c.header(request), request.Prompt.Items, func(header *samplerv1.Header, items []*samplerv1.Item) error {
			return stream.Send(&samplerv1.RenderRequest{Header: header, Items: items})
		})
		if err != nil && !errors.Is(err, io.EOF) { // After EOF, receiving gives the reason.
			return err
		}
		whole, _ = &samplerv1.RenderResponse{}, stream.CloseSend()
		for {
			piece, err := stream.Recv()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			body := append(whole.GetBody(), piece.GetBody()...)
			piece.Body = nil
			proto.Merge(whole, piece)
			whole.Body = body
		}
	})
	if status.Code(err) == codes.NotFound {
		return nil, fault.New(fault.KindConflict, "the request cannot be shown: %s", status.Convert(err).Message())
	} else if err != nil && ctx.Err() == nil {
		return nil, unavailable(err)
	}
	return whole, err
}

// Prewarm has the thread's sampler open a connection for a request that has no prompt yet. A failure costs only the head start.
func (c *Conversation) Prewarm(ctx context.Context, request Request) {
	_ = c.client.withSampler(ctx, c.key.ID, func(ctx context.Context, sampler roster.Member) error {
		_, err := samplerv1.NewSamplerServiceClient(sampler.Conn).Prewarm(ctx, &samplerv1.PrewarmRequest{Header: c.header(request)})
		return err
	})
}
