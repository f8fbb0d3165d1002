package server

import (
	"errors"
	"io"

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
	request, err := s.receive(stream, first)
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
	if failure := s.providers[request.Model.GetProvider()].Sample(ctx, request, &out, flush); failure != nil {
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
	switch known := status.Convert(err); {
	case errors.Is(err, errPrefixMissing):
		missing := &samplerv1.SampleEvent_PrefixMissing{PrefixMissing: &samplerv1.PrefixMissing{}}
		return stream.Send(&samplerv1.SampleResponse{Events: []*samplerv1.SampleEvent{{Kind: missing}}})
	case errors.Is(err, prompt.ErrTooLarge):
		out.Fail(wire.Failure(spindlev1.ErrorCode_ERROR_CODE_CONTEXT_OVERFLOW, "the prompt is larger than %d MiB: start a new thread", prompt.MaxBytes>>20))
	case known.Code() == codes.NotFound:
		out.Fail(wire.Failure(spindlev1.ErrorCode_ERROR_CODE_MODEL_NOT_FOUND, "%s", known.Message()))
	default:
		return asStatus(err)
	}
	return stream.Send(out.Take())
}

// asStatus blames the caller for an error that is not a status already.
func asStatus(err error) error {
	if _, isStatus := status.FromError(err); isStatus {
		return err
	}
	return status.Error(codes.InvalidArgument, err.Error())
}

// receive reads the rest of the caller's side, and caches the prompt whatever the model then does.
func (s *server) receive(stream sampleStream, first *samplerv1.SampleRequest) (*prompt.Request, error) {
	header := first.GetHeader()
	current, err := s.start(header)
	if err != nil {
		return nil, err
	}
	if err := appendAll(current, first, stream.Recv); err != nil {
		return nil, err
	}
	request, err := current.Request(header)
	if len(header.GetPromptHash()) > 0 {
		s.cache.Put(prompt.KeyOf(header), header.GetPromptHash(), current)
	}
	return request, err
}

// appendAll takes the items of a stream's first message and of all that follow.
func appendAll[M interface{ GetItems() []*samplerv1.Item }](to *prompt.Prompt, message M, next func() (M, error)) (err error) {
	for ; err == nil; message, err = next() {
		if err := to.Append(message.GetItems()); err != nil {
			return err
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// start returns the prompt that the request's items extend.
func (s *server) start(header *samplerv1.Header) (*prompt.Prompt, error) {
	prefix, extends := header.GetPrefix().(*samplerv1.Header_PrefixHash)
	if !extends {
		_, fresh, err := s.newPrompt(header.GetSetup(), &wire.Body{})
		return fresh, err
	}
	if cached, ok := s.cache.Take(prompt.KeyOf(header), prefix.PrefixHash); ok {
		return cached, nil
	}
	return nil, errPrefixMissing
}

func (s *server) newPrompt(setup *samplerv1.Setup, body *wire.Body) (*provider.Provider, *prompt.Prompt, error) {
	if setup.GetModel().GetName() == "" {
		return nil, nil, errors.New("header.setup.model.name is required")
	}
	p, err := s.provider(setup.GetModel().GetProvider())
	if err != nil {
		return nil, nil, err
	}
	fresh, err := p.NewPrompt(setup, body)
	return p, fresh, err
}
