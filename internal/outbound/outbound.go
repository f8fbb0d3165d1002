// Package outbound makes every connection that leaves the cluster: through the company's proxy if there is
// one, trusting its authorities, and past the address guard if a tenant chose the address.
// Connections between Spindle's services, and to Postgres and NATS, do not come here.
//
//	operator, err := outbound.New(config)                     // for addresses that the operator gave
//	tenants, err := operator.Guarded(openToAll)               // for those that any tenant gave
//	tenant, err := tenants.Guarded(allowance.GetPrivateHosts()) // for those that this one gave
//	client := &http.Client{Transport: tenant.Transport()}
package outbound

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/net/http/httpproxy"
)

// idleTimeout closes a connection that has no request.
const idleTimeout = 90 * time.Second

// Config describes the network around the cluster. The zero value is one with no proxy.
type Config struct {
	// Proxy is what HTTP_PROXY, HTTPS_PROXY and NO_PROXY say.
	Proxy httpproxy.Config
	// ExtraCAs are trusted besides the system's authorities.
	ExtraCAs []*x509.Certificate
	// Resolver is the system's by default.
	Resolver Resolver
}

// A Route is a way out. It never changes, and is cheap to derive.
type Route struct {
	resolver Resolver
	// upstream is nil where there is no proxy.
	upstream *upstream
	extraCAs []*x509.Certificate
	// roots is nil for the system's alone.
	roots *x509.CertPool
	// guard is nil on the operator's route.
	guard *guard
}

// Direct returns the operator's route on a network with no proxy and no authority of its own.
func Direct() *Route { return &Route{resolver: net.DefaultResolver} }

// New returns the operator's route, which reaches any address.
func New(config Config) (*Route, error) {
	r := &Route{resolver: cmp.Or[Resolver](config.Resolver, net.DefaultResolver), extraCAs: config.ExtraCAs}
	var err error
	if r.upstream, err = newUpstream(config.Proxy); err != nil {
		return nil, err
	}
	r.roots, err = rootsWith(config.ExtraCAs)
	return r, err
}

// Guarded returns a route for addresses that a tenant gives. It reaches those that are public, and the private destinations
// listed here or opened on r: CIDR ranges, IP addresses, and host patterns as in ParseHosts. Any other fails with ErrPrivate.
func (r *Route) Guarded(private []string) (*Route, error) {
	derived := *r
	var err error
	if derived.guard, err = cmp.Or(r.guard, &guard{}).opening(private); err != nil {
		return nil, err
	}
	return &derived, nil
}

// ExtraCAs returns the authorities that it trusts besides the system's.
func (r *Route) ExtraCAs() []*x509.Certificate { return r.extraCAs }

// TLS returns a new configuration for a client.
func (r *Route) TLS() *tls.Config { return &tls.Config{RootCAs: r.roots, MinVersion: tls.VersionTLS12} }

// Dial returns a stream to a target. Where HTTPS_PROXY applies, that is a tunnel.
func (r *Route) Dial(ctx context.Context, t Target) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	proxy := r.upstream.choose("https", t)
	if proxy == nil {
		return r.dialDirect(ctx, t)
	}
	if err := r.vet(ctx, t); err != nil {
		return nil, err
	}
	return r.tunnel(ctx, proxy, t)
}

// Check returns the error with which the guard or a lookup would stop Dial. It makes no connection.
func (r *Route) Check(ctx context.Context, t Target) error {
	if r.guard == nil || r.upstream.choose("https", t) != nil {
		return r.vet(ctx, t)
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	_, err := r.addresses(ctx, t)
	return err
}

// Transport returns a new pool of connections, which its caller may tune, and closes. It must keep its Proxy, and may only wrap
// its DialContext. The guard judges each connection, so a redirect is no way round it. Two tenants must not share a pool.
func (r *Route) Transport() *http.Transport {
	return &http.Transport{
		Proxy:               r.proxyFor,
		DialContext:         r.dialHop,
		TLSClientConfig:     r.TLS(),
		TLSHandshakeTimeout: dialTimeout,
		IdleConnTimeout:     idleTimeout,
		ForceAttemptHTTP2:   true,
	}
}

// proxyFor vets each target that dialHop will not: one behind a proxy, and a proxy that is itself asked for.
func (r *Route) proxyFor(request *http.Request) (*url.URL, error) {
	if r.upstream == nil {
		return nil, nil
	}
	t, err := TargetOf(request.URL)
	if err != nil {
		return nil, err
	}
	proxy := r.upstream.choose(request.URL.Scheme, t)
	if proxy != nil {
		return proxy, r.vet(request.Context(), t)
	}
	if r.guard != nil && r.upstream.is(t) {
		return nil, refusal(t)
	}
	return nil, nil
}

// dialHop connects to a server or to a proxy, whose address is the operator's.
func (r *Route) dialHop(ctx context.Context, _, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	t, err := ParseTarget(address, 0)
	if r.guard == nil || err == nil && r.upstream.is(t) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	if err != nil {
		return nil, err
	}
	return r.dialDirect(ctx, t)
}
