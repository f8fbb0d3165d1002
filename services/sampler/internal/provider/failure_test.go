package provider

import (
	"context"
	"net"
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/services/sampler/internal/prompt"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

func TestOnlyALookupThatMayPassIsRetryable(t *testing.T) {
	for _, notFound := range []bool{true, false} {
		p, err := Open(Config{ID: config.OpenAI, Settings: config.Provider{BaseURL: "http://me:password@model.invalid/v1"}, Route: outbound.Direct()}) //nolint:gosec // The password is made up.
		if err != nil {
			t.Fatal(err)
		}
		p.transport.Proxy = nil
		p.transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
			return nil, &net.OpError{Op: "dial", Err: &net.DNSError{Name: "model.invalid", Err: "failed", IsNotFound: notFound}}
		}
		failure := p.Sample(t.Context(), &prompt.Request{Encoded: wire.Encoded{Body: &wire.Body{}}}, &wire.Batch{}, nil)
		p.Close()
		const want = "at http://model.invalid/v1/responses (lookup model.invalid: failed): check that it is up, and check OPENAI_BASE_URL"
		if failure.GetRetryable() == notFound || !strings.Contains(failure.GetError().GetMessage(), want) {
			t.Errorf("not found %v: got %v", notFound, failure)
		}
	}
}
