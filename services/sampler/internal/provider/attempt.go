package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/spindle/spindle/internal/config"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/sse"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

const (
	// maxResponseBytes is about a million deltas, with all that surrounds each.
	maxResponseBytes = 256 << 20
	// maxResponseTime ends a response that keeps itself alive and never finishes.
	maxResponseTime = 4 * time.Hour
	maxErrorBytes   = 64 << 10
	// drainTime is how long a server has to end its response after the last
	// event, or to finish an error's body. After that its connection is closed.
	drainTime = 2 * time.Second
)

var (
	errSilent   = errors.New("the provider went silent")
	errTooLarge = fmt.Errorf("it is larger than %d MiB", maxResponseBytes>>20)
	errTooLong  = fmt.Errorf("it took more than %v", maxResponseTime)
)

// An attempt is one request and its response.
type attempt struct {
	*Provider

	headers map[string]string
	out     *wire.Batch
	flush   func() error

	ctx     context.Context
	abort   context.CancelCauseFunc
	started time.Time
	// silence aborts the attempt. It runs only while the provider is waited for.
	silence *time.Timer
	secrets []string

	response *http.Response
	received int
	ended    bool
}

// Sample sends a body and adds the response's events to out, up to `completed`,
// or else returns the failure. It calls flush whenever it is about to wait, so
// what arrived together stays together and nothing is held back.
func (p *Provider) Sample(ctx context.Context, headers map[string]string, body net.Buffers, out *wire.Batch, flush func() error) *samplerv1.Failure {
	a := &attempt{Provider: p, headers: headers, out: out, flush: flush, started: time.Now()}
	// The request may outlive the call by a moment, so that its connection can be kept.
	a.ctx, a.abort = context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { a.abort(ctx.Err()) })()
	a.silence = time.AfterFunc(p.idleTimeout(), func() { a.abort(errSilent) })

	failure := a.run(body)
	if failure == nil && !a.ended {
		p.background.Go(a.drain)
	} else {
		a.close()
	}
	return failure
}

func (p *Provider) idleTimeout() time.Duration {
	return cmp.Or(p.settings.StreamIdleTimeout, config.DefaultStreamIdleTimeout)
}

func (a *attempt) run(body net.Buffers) *samplerv1.Failure {
	request, secrets, err := a.newRequest(a.ctx, a.headers, body)
	if err != nil {
		return wire.Failure(spindlev1.ErrorCode_ERROR_CODE_PROVIDER_AUTH, "%v", err)
	}
	a.secrets = secrets
	a.response, err = a.transport.RoundTrip(request) //nolint:bodyclose // The attempt's close does.
	if err != nil {
		return a.unanswered(cmp.Or(context.Cause(a.ctx), err))
	}
	if a.response.StatusCode != http.StatusOK {
		a.silence.Reset(drainTime)
		// Whatever part of the body arrives is enough to go with the status.
		body, _ := io.ReadAll(io.LimitReader(a.response.Body, maxErrorBytes))
		return a.refused(body)
	}
	return a.stream()
}

func (a *attempt) stream() *samplerv1.Failure {
	events, decoder := sse.NewReader(a), a.Format.NewDecoder(a.out)
	defer events.Release()
	for begun := false; ; begun = true {
		event, err := events.Next()
		if err != nil {
			return a.unfinished(cmp.Or(context.Cause(a.ctx), err), events.Stray(), begun)
		}
		if done, err := decoder.Decode(event); err != nil {
			return a.undecoded(err)
		} else if done {
			return nil
		}
	}
}

// Read is how the event reader waits for the provider.
func (a *attempt) Read(buffer []byte) (int, error) {
	a.silence.Stop()
	switch err := a.flush(); {
	case err != nil:
		return 0, err
	case a.received > maxResponseBytes:
		return 0, errTooLarge
	case time.Since(a.started) > maxResponseTime:
		return 0, errTooLong
	}
	a.silence.Reset(a.idleTimeout())
	n, err := a.response.Body.Read(buffer)
	a.received, a.ended = a.received+n, err != nil
	return n, err
}

func (a *attempt) drain() {
	a.silence.Reset(drainTime)
	_, _ = io.CopyN(io.Discard, a.response.Body, maxErrorBytes) // It only decides whether the connection is kept.
	a.close()
}

func (a *attempt) close() {
	a.silence.Stop()
	if a.response != nil {
		a.response.Body.Close()
	}
	a.abort(nil)
}
