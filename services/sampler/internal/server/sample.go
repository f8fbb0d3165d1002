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
	"github.com/spindle/spindle/services/sampler/internal/tenancy"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

var errPrefixMissing = errors.New("the prefix is not cached")

type sampleStream = samplerv1.SamplerService_SampleServer

func (s *server) Sample(stream sampleStream) error {
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return decline(stream, err)
	}
	ctx := stream.Context()
	view, err := s.providers.View(ctx, first.GetHeader())
	if err != nil {
		return decline(stream, err)
	}
	defer view.Close()
	p, request, err := s.receive(view, stream, first)
	if err != nil {
		return decline(stream, err)
	}
	var out wire.Batch
	defer s.beat.join()()
	paced := &pacer{send: stream.Send, beat: s.beat}
	defer paced.release()
	flush := func() error { return paced.pass(out.Take()) }
	if failure := p.Sample(ctx, request, &out, flush); failure != nil {
		if ctx.Err() != nil {
			return status.FromContextError(ctx.Err()).Err()
		}
		s.logger.DebugContext(ctx, "a model request failed", "tenant", first.GetHeader().GetTenantId(), "thread", first.GetHeader().GetThreadId(),
			"code", failure.GetError().GetCode(), "reason", failure.GetError().GetMessage())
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
	case errors.Is(err, tenancy.ErrKeysUnknown):
		failure := wire.Failure(spindlev1.ErrorCode_ERROR_CODE_PROVIDER_UNAVAILABLE, "%v", err)
		failure.Free = true
		out.Fail(failure)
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
	if errors.Is(err, tenancy.ErrKeysUnknown) {
		return status.Error(codes.FailedPrecondition, err.Error()) // UNAVAILABLE would be taken for the loss of this sampler.
	}
	return status.Error(codes.InvalidArgument, err.Error())
}

// receive reads the rest of the caller's side, and caches the prompt whatever the model then does.
func (s *server) receive(view *tenancy.View, stream sampleStream, first *samplerv1.SampleRequest) (*provider.Provider, *prompt.Request, error) {
	header := first.GetHeader()
	p, current, err := s.start(view, header)
	if err != nil {
		return nil, nil, err
	}
	if err := appendAll(current, first, stream.Recv); err != nil {
		return nil, nil, err
	}
	request, err := current.Request(header)
	if len(header.GetPromptHash()) > 0 {
		s.cache.Put(prompt.KeyOf(header), header.GetPromptHash(), current)
	}
	return p, request, err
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

// start returns the prompt that the request's items extend, and its provider.
func (s *server) start(view *tenancy.View, header *samplerv1.Header) (*provider.Provider, *prompt.Prompt, error) {
	prefix, extends := header.GetPrefix().(*samplerv1.Header_PrefixHash)
	if !extends {
		p, fresh, err := newPrompt(view, header.GetSetup(), &wire.Body{})
		if err == nil {
			s.setups.Share(header.GetTenantId(), fresh)
		}
		return p, fresh, err
	}
	if cached, ok := s.cache.Take(prompt.KeyOf(header), prefix.PrefixHash); ok {
		// A tenant may have changed its provider since.
		if p, err := view.ProviderForPrompt(cached.Model().GetProvider()); err == nil && p.Made(cached) {
			return p, cached, nil
		}
	}
	return nil, nil, errPrefixMissing
}

func newPrompt(view *tenancy.View, setup *samplerv1.Setup, body *wire.Body) (*provider.Provider, *prompt.Prompt, error) {
	if setup.GetModel().GetName() == "" {
		return nil, nil, errors.New("header.setup.model.name is required")
	}
	p, err := view.ProviderForPrompt(setup.GetModel().GetProvider())
	if err != nil {
		return nil, nil, err
	}
	fresh, err := p.NewPrompt(setup, body)
	return p, fresh, err
}
