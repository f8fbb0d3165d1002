package egress

import (
	"context"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"

	"github.com/spindle/spindle/internal/outbound"
)

const (
	// maxIdleUpstreams is how many connections to servers are kept for later requests.
	maxIdleUpstreams = 16
	copyBytes        = 64 << 10
)

// forward passes a request on, less its hop-by-hop headers, and streams the response back. It follows no
// redirect: the client does, with its placeholders, and that request is judged afresh.
func (h *handler) forward(w *clientWriter, r *http.Request, t outbound.Target) {
	ctx, release := h.whileOpen(r.Context(), t)
	defer release()
	w.Header()["Content-Type"] = nil // Do not guess one where the server gave none.
	proxy := httputil.ReverseProxy{
		Rewrite: func(pr *httputil.ProxyRequest) {
			pr.Out.URL.Host = t.String()
			pr.Out.URL.RawQuery = pr.In.URL.RawQuery
		},
		Transport: h.transportTo(t), BufferPool: copyBuffers{}, ErrorLog: quiet,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { h.fail(w, t, err) },
	}
	secrets := h.secrets(ctx).At(t)
	if len(secrets) == 0 {
		var large splicer
		defer large.release()
		proxy.ModifyResponse = large.consider
		proxy.ServeHTTP(w, r.WithContext(large.watch(ctx)))
		large.finish(ctx, w)
		return
	}
	r = r.Clone(ctx)
	if err := (&filler{secrets: secrets, scheme: r.URL.Scheme, target: t}).fill(r.Header); err != nil {
		h.fail(w, t, err)
		return
	}
	// Any response may repeat what an earlier request was given.
	scrubbed := h.exit.masks.scrubber(w, secrets)
	acceptReadable(r.Header)
	proxy.ModifyResponse = func(response *http.Response) error {
		err := decode(response)
		if response.StatusCode != http.StatusSwitchingProtocols {
			response.Body = &aheadBody{ReadCloser: response.Body, rings: h.exit.rings}
		}
		return err
	}
	proxy.ServeHTTP(scrubbed, r)
	scrubbed.finish()
}

var spareBuffers = sync.Pool{New: func() any { return new([copyBytes]byte) }}

type copyBuffers struct{}

func (copyBuffers) Get() []byte { return spareBuffers.Get().(*[copyBytes]byte)[:] }

func (copyBuffers) Put(buffer []byte) { spareBuffers.Put((*[copyBytes]byte)(buffer)) }

// transportTo returns the sandbox's connections along a target's route, which go when that route does.
func (h *handler) transportTo(t outbound.Target) *http.Transport {
	route, current := h.routeTo(t)
	h.mu.Lock()
	defer h.mu.Unlock()
	for old, p := range h.pools {
		if p.current.Err() != nil {
			p.CloseIdleConnections()
			delete(h.pools, old)
		}
	}
	if p, ok := h.pools[route]; ok {
		return p.Transport
	}
	transport := route.Transport()
	transport.DialContext, transport.ForceAttemptHTTP2 = h.supervised(transport.DialContext), false
	transport.DisableCompression, transport.MaxResponseHeaderBytes = true, maxHeaderBytes
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = maxIdleUpstreams, maxIdleUpstreams
	h.pools[route] = pool{transport, current}
	return transport
}

type pool struct {
	*http.Transport
	current context.Context
}

type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// supervised makes a dial end with the proxy, since the transport lets one outlive its request.
func (h *handler) supervised(dial dialer) dialer {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(h.running, cancel)()
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &upstreamConn{Conn: conn}, nil
	}
}
