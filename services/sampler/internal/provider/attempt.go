package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/spindle/spindle/internal/config"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/images"
	"github.com/spindle/spindle/services/sampler/internal/prompt"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

const (
	// maxResponseBytes is about a million deltas, with all that surrounds each.
	maxResponseBytes = 256 << 20
	// maxResponseTime ends a response that keeps itself alive and never finishes.
	maxResponseTime = 4 * time.Hour
)

var (
	errSilent   = errors.New("the provider went silent")
	errTooLarge = fmt.Errorf("it is larger than %d MiB", maxResponseBytes>>20)
	errTooLong  = fmt.Errorf("it took more than %v", maxResponseTime)
)

// An attempt is one request and its response.
type attempt struct {
	*Provider
	access

	request *prompt.Request
	out     *wire.Batch
	flush   func() error

	ctx     context.Context
	abort   context.CancelCauseFunc
	started time.Time
	// silence aborts the attempt. It runs only while the provider is waited for.
	silence  *time.Timer
	received int

	// response is nil on a WebSocket. Its body has been read to the end if drained is set.
	response *http.Response
	drained  bool
}

// Sample sends a request and adds the response's events to out, up to `completed`,
// or else returns the failure. It calls flush whenever it is about to wait, so
// what arrived together stays together and nothing is held back.
func (p *Provider) Sample(ctx context.Context, request *prompt.Request, out *wire.Batch, flush func() error) *samplerv1.Failure {
	if limit := request.Header.GetMaxOutputTokens(); request.Model.GetDraws() && limit > 0 && limit < images.MostOutputTokens {
		failure := wire.Failure(spindlev1.ErrorCode_ERROR_CODE_OUTPUT_LIMIT, "a picture may take %d tokens, and the request may have only %d", images.MostOutputTokens, limit)
		failure.Free = true
		return failure
	}
	a := &attempt{Provider: p, request: request, out: out, flush: flush}
	if request.Header.GetCompact() {
		a.out, a.flush = &wire.Batch{}, func() error { return nil }
	}
	end, failure := a.run(ctx, a.exchange)
	if failure == nil {
		failure = a.conclude(end, out)
	}
	if failure != nil {
		code := failure.GetError().GetCode()
		failure.Free = a.costNothing(failure)
		failure.Outage = failure.GetRetryable() && code != spindlev1.ErrorCode_ERROR_CODE_RATE_LIMITED
		if code == spindlev1.ErrorCode_ERROR_CODE_PROVIDER_AUTH {
			p.key.Store(nil)
		}
	}
	return failure
}

// run gives an exchange its credentials and its deadlines.
func (a *attempt) run(ctx context.Context, exchange func() (*wire.End, *samplerv1.Failure)) (*wire.End, *samplerv1.Failure) {
	var err error
	if a.access, err = a.resolve(ctx, a.request.Model); err != nil {
		return nil, wire.Failure(spindlev1.ErrorCode_ERROR_CODE_PROVIDER_AUTH, "%v", err)
	}
	// The request may outlive the call by a moment, so that its connection can be kept.
	a.ctx, a.abort = context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { a.abort(ctx.Err()) })()
	a.started, a.silence = time.Now(), time.AfterFunc(a.idleTimeout(), func() { a.abort(errSilent) })

	end, failure := exchange()
	if failure == nil && a.response != nil && !a.drained {
		a.background.Go(a.drain)
	} else {
		a.close()
	}
	return end, failure
}

func (a *attempt) exchange() (*wire.End, *samplerv1.Failure) {
	if a.takesSocket(a.request) {
		if end, failure := a.overSocket(); end != nil || failure != nil {
			return end, failure
		}
	}
	return a.overHTTP()
}

func (p *Provider) idleTimeout() time.Duration {
	return cmp.Or(p.settings.StreamIdleTimeout, config.DefaultStreamIdleTimeout)
}

// pause comes before each wait for the provider.
func (a *attempt) pause() error {
	a.silence.Stop()
	switch err := a.flush(); {
	case err != nil:
		return err
	case a.received > maxResponseBytes:
		return errTooLarge
	case time.Since(a.started) > maxResponseTime:
		return errTooLong
	}
	a.silence.Reset(a.idleTimeout())
	return nil
}

func (a *attempt) responseHeader() http.Header {
	if a.response == nil {
		return nil
	}
	return a.response.Header
}

func (a *attempt) close() {
	a.silence.Stop()
	if a.response != nil {
		a.response.Body.Close()
	}
	a.abort(nil)
}

// conclude completes a response that the provider says is good, if it is.
func (a *attempt) conclude(end *wire.End, out *wire.Batch) *samplerv1.Failure {
	reject := func(format string, args ...any) *samplerv1.Failure {
		failure := wire.Failure(spindlev1.ErrorCode_ERROR_CODE_REQUEST_REJECTED, format, args...)
		failure.MidStream, failure.Usage = true, end.Usage
		return failure
	}
	completed := &samplerv1.Completed{Usage: end.Usage, Continues: end.Continues}
	if policy := a.cutPolicy(); policy != config.CutIgnored && !a.request.Model.GetDraws() && a.request.Size.WasCut(end.Usage.GetInputTokens()) {
		if policy == config.CutFails {
			out.Take() // What the model did without the whole prompt is not to be acted on.
			failure := reject("%s read only %d tokens of a prompt that has at least %d: %s", a.label(), end.Usage.GetInputTokens(), a.request.Size.Least(), a.cutAdvice())
			failure.PromptCut = true
			return failure
		}
		completed.Warning = fmt.Sprintf("%s seems to read only a part of the prompt: %s", a.label(), a.cutAdvice())
	}
	if a.id == config.Ollama { // A gateway may send each step to a server that counts otherwise.
		a.request.Size.Learn(end.Usage.GetInputTokens())
	}
	if a.request.Header.GetCompact() {
		compactions := slices.DeleteFunc(slices.Clone(a.out.Output()), func(item *samplerv1.Item) bool { return len(item.GetCompaction().GetData()) == 0 })
		if len(compactions) != 1 {
			return reject("%s answered a request to compact with %d compactions: set its remote_compaction to false", a.label(), len(compactions))
		}
		out.Done(0, compactions[0])
	}
	out.Complete(completed)
	return nil
}

// cutPolicy fails by default on the API of the servers that are known to cut,
// where no call has been given out by the time that usage tells of it.
func (p *Provider) cutPolicy() string {
	if p.settings.WireAPI == config.WireChat {
		return cmp.Or(p.settings.OnCutPrompt, config.CutFails)
	}
	return cmp.Or(p.settings.OnCutPrompt, config.CutWarns)
}

func (a *attempt) cutAdvice() string {
	return fmt.Sprintf("give the server a larger context (for Ollama, start it with OLLAMA_CONTEXT_LENGTH=65536), "+
		"and set context_window to that size under [model_providers.%s.models.%q]", a.id, a.request.Model.GetName())
}
