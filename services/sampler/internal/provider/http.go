package provider

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/sampler/internal/sse"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

const (
	maxErrorBytes = 64 << 10
	// drainTime is how long a server has to end its response after the last
	// event, or to finish an error's body. After that its connection is closed.
	drainTime = 2 * time.Second
)

func (a *attempt) overHTTP() (*wire.End, *samplerv1.Failure) {
	body := a.request.Body
	open := func() io.ReadCloser { return io.NopCloser(new(body.Pages())) }
	request := &http.Request{
		Method: http.MethodPost, URL: a.urlOf(a.request), Header: withCallers(a.header, a.request.Header.GetHttpHeaders()),
		Body: open(), ContentLength: int64(body.Len()),
		// GetBody lets the transport start over if a kept connection turns out to be closed.
		GetBody: func() (io.ReadCloser, error) { return open(), nil },
	}
	a.attest(a.ctx, request.Header)
	a.turnStates.echo(a.request.Header, request.Header)
	var err error
	if a.response, err = a.transport.RoundTrip(request.WithContext(a.ctx)); err != nil { //nolint:bodyclose // The attempt's close does.
		return nil, a.unanswered(cmp.Or(context.Cause(a.ctx), err))
	}
	a.turnStates.note(a.request.Header, a.response.Header)
	if a.response.StatusCode != http.StatusOK {
		a.silence.Reset(drainTime)
		// Whatever part of the body arrives is enough to go with the status.
		body, _ := io.ReadAll(io.LimitReader(a.response.Body, maxErrorBytes))
		return nil, a.refused(body)
	}
	a.listing.announce(a.response.Header)
	return a.stream()
}

func (a *attempt) stream() (*wire.End, *samplerv1.Failure) {
	events, decoder := sse.NewReader(a), a.formatFor(a.request.Model).NewDecoder(a.origin, a.out)
	defer events.Release()
	for begun := false; ; begun = true {
		event, readErr := events.Next()
		if errors.Is(readErr, io.EOF) {
			event.Data = []byte(wire.Done)
		}
		switch end, err := decoder.Decode(event); {
		case end != nil:
			return end, nil
		case readErr != nil && (err == nil || errors.Is(err, wire.ErrEndedEarly)):
			return nil, a.unfinished(cmp.Or(context.Cause(a.ctx), readErr), events.Stray(), begun)
		case err != nil:
			return nil, a.undecoded(err)
		}
	}
}

// Read is how the event reader waits for the provider.
func (a *attempt) Read(buffer []byte) (int, error) {
	if err := a.pause(); err != nil {
		return 0, err
	}
	n, err := a.response.Body.Read(buffer)
	a.received, a.drained = a.received+n, err != nil
	return n, err
}

func (a *attempt) drain() {
	a.silence.Reset(drainTime)
	_, _ = io.CopyN(io.Discard, a.response.Body, maxErrorBytes) // It only decides whether the connection is kept.
	a.close()
}
