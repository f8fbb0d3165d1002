package mcpclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/secret"
	"github.com/spindle/spindle/services/executor/internal/egress"
)

const (
	// farewellTime is how long a session's end may take to tell the server.
	farewellTime   = 500 * time.Millisecond
	maxHeaderBytes = 128 << 10
	// maskedTokens is how many of the latest access tokens are looked for in what the server says.
	maskedTokens = 4
)

var errRouteChanged = errors.New("the operator has changed the tenant's private hosts")

// A webLink reaches a server by streamable HTTP, along the tenant's guarded route.
type webLink struct {
	credentials
	meter   *meter
	route   *http.Transport
	denied  outbound.Hosts
	unwatch func() bool
	// open ends every request.
	open context.Context
	cut  context.CancelFunc

	mu sync.Mutex
	// sent has the secrets of the last request, and tokens the latest access tokens.
	sent   secret.Set
	tokens []string
}

func newWebLink(c *connection, place Place) (link, error) {
	denied, err := outbound.ParseHosts(place.DeniedHosts)
	if err != nil {
		return nil, err
	}
	w := &webLink{meter: &c.meter, denied: denied}
	if w.credentials, err = newCredentials(c.target.GetDefinition(), place); err != nil {
		return nil, err
	}
	route, current := place.Client.Tenant.Route()
	w.route, w.unwatch = route.Transport(), context.AfterFunc(current, func() { c.end(errRouteChanged) })
	w.route.MaxResponseHeaderBytes = maxHeaderBytes
	w.open, w.cut = context.WithCancel(context.Background())
	return w, nil
}

func (w *webLink) transport() (mcp.Transport, *mcp.ClientSessionOptions) {
	return &mcp.StreamableClientTransport{Endpoint: w.definition.GetUrl(), HTTPClient: &http.Client{Transport: roundTripper(w.toServer)}, MaxEventSize: maxMessageBytes}, nil
}

type roundTripper func(*http.Request) (*http.Response, error)

func (r roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return r(request) }

// toAnyHost adds no credentials. The request ends with the link.
func (w *webLink) toAnyHost(request *http.Request) (*http.Response, error) {
	target, err := outbound.TargetOf(request.URL)
	if err != nil {
		return nil, err
	} else if w.denied.Has(target) {
		return nil, fmt.Errorf("%s is a denied host", target)
	}
	ctx, cancel := context.WithCancel(request.Context())
	unwatch := context.AfterFunc(w.open, cancel)
	release := func() {
		unwatch()
		cancel()
	}
	response, err := w.route.RoundTrip(request.WithContext(ctx))
	if err != nil {
		release()
		return nil, fmt.Errorf("cannot reach %s: %s", target, egress.Describe(err))
	}
	isStream := strings.HasPrefix(strings.ToLower(response.Header.Get("Content-Type")), "text/event-stream")
	response.Body = body{w.meter.reader(response.Body, isStream), release}
	return response, nil
}

type body struct {
	meteredReader
	release func()
}

func (b body) Close() error {
	defer b.release()
	return b.meteredReader.Close()
}

func (w *webLink) toServer(request *http.Request) (*http.Response, error) {
	var connected atomic.Bool
	request = request.Clone(httptrace.WithClientTrace(request.Context(), &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}))
	token, err := w.sign(request)
	if err != nil {
		return nil, err
	}
	response, err := w.toAnyHost(request)
	turnedAway := err == nil && slices.Contains([]int{http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound}, response.StatusCode)
	if x, ok := request.Context().Value(exchangeKey{}).(*exchange); ok && connected.Load() && !turnedAway {
		x.delivered.Store(true)
	}
	if turnedAway && response.StatusCode != http.StatusNotFound && request.Method == http.MethodPost {
		response.Body.Close()
		token.discard()
		return nil, fmt.Errorf("it answered %q: check its credentials", http.StatusText(response.StatusCode))
	}
	return response, err
}

// sign adds the headers of the definition, and notes what must be masked from now on.
func (w *webLink) sign(request *http.Request) (accessToken, error) {
	ctx := request.Context()
	// The SDK follows a redirect only within the origin, or to HTTPS on the same host.
	at, err := w.at(request.URL)
	if err != nil {
		return accessToken{}, err
	}
	secrets, err := at.fill(ctx, request.Header)
	w.mu.Lock()
	w.sent = secrets
	w.mu.Unlock()
	if err != nil || w.definition.GetOauth() == nil {
		return accessToken{}, err
	}
	noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	token, err := at.accessToken(ctx, &http.Client{Transport: roundTripper(w.toAnyHost), CheckRedirect: noRedirects})
	if err != nil {
		return token, err
	}
	request.Header.Set("Authorization", "Bearer "+token.value)
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Contains(w.tokens, token.value) {
		w.tokens = append(w.tokens[max(0, len(w.tokens)-maskedTokens+1):], token.value)
	}
	return token, nil
}

func (*webLink) tracksDelivery() bool { return true }

func (w *webLink) mask(data []byte) {
	w.mu.Lock()
	secrets, tokens := w.sent, slices.Clone(w.tokens)
	w.mu.Unlock()
	egress.Mask(data, secrets, tokens...)
}

func (w *webLink) sever() { time.AfterFunc(farewellTime, w.cut) }

func (w *webLink) close(why error) error {
	w.unwatch()
	w.cut()
	w.route.CloseIdleConnections()
	return withoutTransport(why)
}

// withoutTransport leaves out the layers that the SDK and net/http put around the failure of a request.
func withoutTransport(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
