package outbound

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"
)

const (
	// Behind a proxy, outside names often get no answer at all. So a lookup is short, and remembered.
	lookupTimeout  = 2 * time.Second
	lookupLifetime = 30 * time.Second
	maxLookups     = 4096
	// maxAnswerBytes bounds a proxy's answer to CONNECT.
	maxAnswerBytes = 64 << 10
)

var proxyPorts = map[string]uint16{"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}

// An upstream is the company's proxies. A nil one has none.
type upstream struct {
	proxyFor func(*url.URL) (*url.URL, error)
	proxies  []Target
	lookups  *lru.Cache[string, lookup]
}

type lookup struct {
	found []netip.Addr
	at    time.Time
}

// newUpstream refuses the URLs that httpproxy would pass over, and so connect directly.
func newUpstream(config httpproxy.Config) (*upstream, error) {
	if config.HTTPProxy == "" && config.HTTPSProxy == "" {
		return nil, nil
	}
	config.CGI = false
	u := &upstream{proxyFor: config.ProxyFunc()}
	for name, value := range map[string]string{"HTTP_PROXY": config.HTTPProxy, "HTTPS_PROXY": config.HTTPSProxy} {
		if value == "" {
			continue
		}
		if !strings.Contains(value, "://") {
			value = "http://" + value
		}
		address, err := url.Parse(value)
		var t Target
		if err == nil {
			t, err = proxyTarget(address)
		}
		if err != nil || proxyPorts[address.Scheme] == 0 {
			// The parser's error would quote the URL, password and all.
			return nil, fmt.Errorf("%s must be like http://HOST:PORT, with https or socks5 or USER:PASSWORD@ if need be", name)
		}
		u.proxies = append(u.proxies, t)
	}
	var err error
	u.lookups, err = lru.New[string, lookup](maxLookups)
	return u, err
}

func proxyTarget(address *url.URL) (Target, error) {
	return ParseTarget(address.Host, proxyPorts[address.Scheme])
}

// choose returns the proxy for a target, or nil if it is reached directly, as loopback always is.
func (u *upstream) choose(scheme string, t Target) *url.URL {
	if u == nil {
		return nil
	}
	chosen, _ := u.proxyFor(&url.URL{Scheme: scheme, Host: t.String()}) // It fails only under CGI.
	return chosen
}

func (u *upstream) is(t Target) bool { return u != nil && slices.Contains(u.proxies, t) }

// vet is the guard for a target that a proxy will look up for itself. The proxy may pick any address, so all must pass.
// A name that has none here passes if it looks public, and what it then resolves to is for the proxy to judge.
func (r *Route) vet(ctx context.Context, t Target) error {
	if r.guard == nil || r.guard.hosts.Has(t) {
		return nil
	}
	known, ok := r.upstream.recall(t.Host)
	if !ok {
		lookupCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lookupTimeout)
		defer cancel()
		known, _ = r.resolve(lookupCtx, t.Host) // A failure leaves it with no address.
		r.upstream.remember(t.Host, known)
	}
	refused := func(addr netip.Addr) bool { return !r.guard.passes(t, addr) }
	if slices.ContainsFunc(known, refused) || len(known) == 0 && !looksPublic(t.Host) {
		return refusal(t)
	}
	return nil
}

func (u *upstream) recall(host string) ([]netip.Addr, bool) {
	known, ok := u.lookups.Get(host)
	return known.found, ok && time.Since(known.at) < lookupLifetime
}

func (u *upstream) remember(host string, found []netip.Addr) {
	u.lookups.Add(host, lookup{found, time.Now()})
}

// tunnel asks a proxy for a stream to a target.
func (r *Route) tunnel(ctx context.Context, via *url.URL, t Target) (net.Conn, error) {
	if strings.HasPrefix(via.Scheme, "socks5") {
		dialer, err := proxy.FromURL(via, proxy.Direct)
		if err != nil {
			return nil, err
		}
		return dialer.(proxy.ContextDialer).DialContext(ctx, "tcp", t.String())
	}
	hop, err := proxyTarget(via)
	if err != nil {
		return nil, err
	}
	var dialer proxy.ContextDialer = new(net.Dialer)
	if via.Scheme == "https" {
		dialer = &tls.Dialer{Config: r.TLS()}
	}
	conn, err := dialer.DialContext(ctx, "tcp", hop.String())
	if err != nil {
		return nil, fmt.Errorf("reach the upstream proxy: %w", err)
	}
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	err = connect(conn, via.User, t)
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func connect(conn net.Conn, user *url.Userinfo, t Target) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: t.String()}, Host: t.String(), Header: http.Header{}}
	if user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return fmt.Errorf("ask the upstream proxy: %w", err)
	}
	answer, err := http.ReadResponse(bufio.NewReader(byteWise{io.LimitReader(conn, maxAnswerBytes)}), request) //nolint:bodyclose // Its body is the tunnel.
	if err != nil {
		return fmt.Errorf("read the upstream proxy's answer: %w", err)
	}
	if answer.StatusCode != http.StatusOK {
		return fmt.Errorf("the upstream proxy answered %d %s", answer.StatusCode, http.StatusText(answer.StatusCode))
	}
	return nil
}

// byteWise keeps a buffer from taking what follows a header, so that the tunnel stays a bare socket, which can be spliced.
type byteWise struct{ io.Reader }

func (r byteWise) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), 1)]) }
