// Package proxytest is a company's network for tests: a proxy and a name server, for which every name is this machine's loopback.
package proxytest

import (
	"context"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
)

const login = "staff:proxy-password"

// Loopback is a resolver that gives 127.0.0.1 for any name.
type Loopback struct{}

// LookupNetIP implements outbound.Resolver.
func (Loopback) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
}

// A Proxy takes CONNECT and whole URLs, from those who have its password.
type Proxy struct {
	*httptest.Server
	// Address is its URL, with the password.
	Address string

	mu   sync.Mutex
	seen []string
}

// Start runs a proxy, in a server from httptest.NewServer or NewTLSServer, until the test ends.
func Start(tb testing.TB, newServer func(http.Handler) *httptest.Server) *Proxy {
	p := new(Proxy)
	p.Server = newServer(http.HandlerFunc(p.serve))
	p.Address = strings.Replace(p.URL, "//", "//"+login+"@", 1)
	tb.Cleanup(p.Close)
	return p
}

// Seen returns each method and host that it has served, once and in order of their spelling, such as "CONNECT example.com".
func (p *Proxy) Seen() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(p.seen)))
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(login)) {
		w.WriteHeader(http.StatusProxyAuthRequired)
		return
	}
	p.mu.Lock()
	p.seen = append(p.seen, r.Method+" "+r.URL.Hostname())
	p.mu.Unlock()
	local := net.JoinHostPort("127.0.0.1", r.URL.Port())
	if r.Method == http.MethodConnect {
		tunnel(w, local)
		return
	}
	forwarder := httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Host = local }, Transport: &http.Transport{DisableKeepAlives: true}}
	forwarder.ServeHTTP(w, r)
}

func tunnel(w http.ResponseWriter, address string) {
	server, err := net.Dial("tcp", address)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer server.Close()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	go func() {
		_, _ = io.Copy(server, buffered)
		server.Close()
	}()
	_, _ = io.Copy(client, io.MultiReader(strings.NewReader("HTTP/1.1 200 OK\r\n\r\n"), server))
}
