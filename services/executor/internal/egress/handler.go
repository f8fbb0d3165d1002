package egress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/spindle/spindle/internal/outbound"
)

// The values of the X-Proxy-Error header on a refusal.
const (
	blockedByAllowList = "blocked-by-allowlist"
	blockedByPolicy    = "blocked-by-policy"
)

// maxIdleUpstreams is how many connections to servers are kept for later requests.
const maxIdleUpstreams = 16

var errNotAllowed = errors.New("not on the allow-list")

type handler struct {
	*Proxy
	// running ends with the proxy. A tunnel uses it and not its request's context,
	// which ends as soon as the client has half-closed.
	running   context.Context
	gate      *gate
	transport *http.Transport
}

func newHandler(running context.Context, p *Proxy, gate *gate) *handler {
	h := &handler{Proxy: p, running: running, gate: gate}
	h.transport = p.Route.Transport()
	h.transport.DialContext = h.supervised(h.transport.DialContext)
	h.transport.DisableCompression, h.transport.MaxResponseHeaderBytes = true, maxHeaderBytes
	h.transport.MaxIdleConns, h.transport.MaxIdleConnsPerHost = maxIdleUpstreams, maxIdleUpstreams
	return h
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	client := &clientWriter{ResponseWriter: w}
	defer func() {
		if client.hijacked { // The server reports the end of every other connection.
			h.gate.leave()
		}
	}()
	t, err := targetOf(r)
	switch {
	case err != nil:
		http.Error(client, "Bad proxy request: "+err.Error()+".", http.StatusBadRequest)
	case !h.Allow.Has(t):
		h.fail(client, t, errNotAllowed)
	case r.Method == http.MethodConnect:
		h.connect(client, t)
	default:
		h.forward(client, r, t)
	}
}

func targetOf(r *http.Request) (outbound.Target, error) {
	switch {
	case r.Method == http.MethodConnect, r.URL.Scheme == "https":
		return outbound.ParseTarget(r.URL.Host, 443)
	case r.URL.Scheme == "http":
		return outbound.ParseTarget(r.URL.Host, 80)
	}
	return outbound.Target{}, errors.New("send CONNECT, or a request for a whole http:// or https:// URL")
}

// fail answers a request that reached no server.
func (h *handler) fail(w http.ResponseWriter, t outbound.Target, err error) {
	var reason, advice string
	switch {
	case errors.Is(err, errNotAllowed):
		reason, advice = blockedByAllowList, "it is not an allowed host. The user can allow it with --allow-host, or in the thread's allowed_hosts"
	case errors.Is(err, outbound.ErrPrivate):
		reason, advice = blockedByPolicy, "its address is not public. The operator can allow it by listing it among the executor's private hosts"
	default:
		http.Error(w, fmt.Sprintf("The sandbox's proxy cannot reach %s: %s.", t, describe(err)), http.StatusBadGateway)
		return
	}
	if h.OnBlocked != nil && reason == blockedByAllowList {
		h.OnBlocked(t.HostPattern())
	}
	w.Header().Set("X-Proxy-Error", reason)
	http.Error(w, fmt.Sprintf("The sandbox blocks %s: %s.", t, advice), http.StatusForbidden)
}

// describe leaves out the addresses of the host and of its name server.
func describe(err error) string {
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok {
		if dnsErr.IsNotFound {
			return "no such host"
		}
		return "the name lookup failed"
	}
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		return opErr.Err.Error()
	}
	return err.Error()
}

// forward passes a request on, less its hop-by-hop headers, and streams the response back.
func (h *handler) forward(w http.ResponseWriter, r *http.Request, t outbound.Target) {
	w.Header()["Content-Type"] = nil // Do not guess one where the server gave none.
	proxy := httputil.ReverseProxy{
		Rewrite: func(pr *httputil.ProxyRequest) {
			pr.Out.URL.Host = t.String()
			pr.Out.URL.RawQuery = pr.In.URL.RawQuery
		},
		Transport:    h.transport,
		ErrorLog:     quiet,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { h.fail(w, t, err) },
	}
	proxy.ServeHTTP(w, r)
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
		return upstreamConn{conn}, nil
	}
}

// An upstreamConn fails once it has stalled.
type upstreamConn struct{ net.Conn }

func (c upstreamConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout))
	return c.Conn.Read(p)
}

func (c upstreamConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout))
	return c.Conn.Write(p)
}

// A clientWriter fails once it has stalled, and notes whether its connection was taken over.
type clientWriter struct {
	http.ResponseWriter
	hijacked bool
}

func (w *clientWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *clientWriter) Write(p []byte) (int, error) {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(stallTimeout))
	return w.ResponseWriter.Write(p)
}

func (w *clientWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	w.hijacked = err == nil
	return conn, buffered, err
}
