package server

import (
	"bytes"
	"context"
	"errors"
	"io"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

// A response of Render has at most this much, which keeps it well within a gRPC message.
const (
	chunkBytes = 1 << 20
	chunkParts = 1 << 14
)

func (s *server) Render(stream samplerv1.SamplerService_RenderServer) error {
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	view, err := s.providers.View(stream.Context(), first.GetHeader())
	if err != nil {
		return asStatus(err)
	}
	defer view.Close()
	p, current, err := newPrompt(view, first.GetHeader().GetSetup(), &wire.Body{Traced: true})
	if err == nil {
		err = appendAll(current, first, stream.Recv)
	}
	if err != nil {
		return asStatus(err)
	}
	request, err := current.Request(first.GetHeader())
	if err != nil {
		return asStatus(err)
	}
	response, body := &samplerv1.RenderResponse{}, request.Body
	response.Url, response.HttpHeaders = p.Describe(request)
	for at, parts := 0, body.Parts; at < body.Len() || len(parts) > 0; at += chunkBytes {
		n := min(len(parts), chunkParts)
		response.Body, response.Parts, parts = bytes.Join(body.Range(at, at+chunkBytes), nil), parts[:n], parts[n:]
		if err := stream.Send(response); err != nil {
			return err
		}
		response = &samplerv1.RenderResponse{}
	}
	return nil
}

func (s *server) Prewarm(ctx context.Context, call *samplerv1.PrewarmRequest) (*samplerv1.PrewarmResponse, error) {
	view, err := s.providers.View(ctx, call.GetHeader())
	if err != nil {
		return nil, asStatus(err)
	}
	defer view.Close()
	p, empty, err := newPrompt(view, call.GetHeader().GetSetup(), &wire.Body{})
	if err != nil {
		return nil, asStatus(err)
	}
	request, err := empty.Request(call.GetHeader())
	if err != nil {
		return nil, asStatus(err)
	}
	p.Prewarm(request)
	return &samplerv1.PrewarmResponse{}, nil
}
