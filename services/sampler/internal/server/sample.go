package server

import (
	"errors"
	"io"
	"net"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/prompt"
	"github.com/spindle/spindle/services/sampler/internal/provider"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

var errPrefixMissing = errors.New("the prefix is not cached")

type sampleStream = samplerv1.SamplerService_SampleServer

func (s *server) Sample(stream sampleStream) error {
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return decline(stream, err)
	}
	p, body, err := s.receive(stream, first)
	if err != nil {
		return decline(stream, err)
	}
	var out wire.Batch
	flush := func() error {
		if response := out.Take(); response != nil {
			return stream.Send(response)
		}
		return nil
	}
	ctx := stream.Context()
	if failure := p.Sample(ctx, first.GetHeader().GetHttpHeaders(), body, &out, flush); failure != nil {
		if ctx.Err() != nil {
			return status.FromContextError(ctx.Err()).Err()
		}
		s.logger.DebugContext(ctx, "a model request failed", "code", failure.GetError().GetCode(), "reason", failure.GetError().GetMessage())
		out.Fail(failure)
	}
	return flush()
}

// decline ends a call that never reached a model.
func decline(stream sampleStream, err error) error {
	var out wire.Batch
	switch known, isStatus := status.FromError(err); {
	case errors.Is(err, errPrefixMissing):
		missing := &samplerv1.SampleEvent_PrefixMissing{PrefixMissing: &samplerv1.PrefixMissing{}}
		return stream.Send(&samplerv1.SampleResponse{Events: []*samplerv1.SampleEvent{{Kind: missing}}})
	case errors.Is(err, prompt.ErrTooLarge):
		out.Fail(wire.Failure(spindlev1.ErrorCode_ERROR_CODE_CONTEXT_OVERFLOW, "the prompt is larger than %d MiB: start a new thread", prompt.MaxBytes>>20))
	case known.Code() == codes.NotFound:
		out.Fail(wire.Failure(spindlev1.ErrorCode_ERROR_CODE_MODEL_NOT_FOUND, "%s", known.Message()))
	case isStatus:
		return err
	default:
		return status.Error(codes.InvalidArgument, err.Error())
	}
	return stream.Send(out.Take())
}

// receive reads the rest of the caller's side, and caches the prompt whatever the model then does.
func (s *server) receive(stream sampleStream, request *samplerv1.SampleRequest) (*provider.Provider, net.Buffers, error) {
	header := request.GetHeader()
	key := prompt.Key{Tenant: header.GetTenantId(), Thread: header.GetThreadId()}
	current, err := s.start(key, header)
	for ; err == nil; request, err = stream.Recv() {
		if err := current.Append(request.GetItems()); err != nil {
			return nil, nil, err
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, nil, err
	}
	body, err := current.Body(header)
	p := s.providers[current.Provider()]
	if len(header.GetPromptHash()) > 0 {
		s.cache.Put(key, header.GetPromptHash(), current)
	}
	return p, body, err
}

// start returns the prompt that the request's items extend.
func (s *server) start(key prompt.Key, header *samplerv1.Header) (*prompt.Prompt, error) {
	switch prefix := header.GetPrefix().(type) {
	case *samplerv1.Header_PrefixHash:
		if cached, ok := s.cache.Take(key, prefix.PrefixHash); ok {
			return cached, nil
		}
		return nil, errPrefixMissing
	case *samplerv1.Header_Setup:
		if prefix.Setup.GetModel().GetName() == "" {
			return nil, errors.New("header.setup.model.name is required")
		}
		p, err := s.provider(prefix.Setup.GetModel().GetProvider())
		if err != nil {
			return nil, err
		}
		return prompt.New(p.Format, prefix.Setup)
	}
	return nil, errors.New("header.setup or header.prefix_hash is required")
}
