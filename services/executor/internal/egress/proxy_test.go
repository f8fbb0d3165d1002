package egress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/spindle/spindle/internal/outbound"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A zone is a resolver with fixed answers, separated by spaces.
type zone map[string]string

func (z zone) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	var found []netip.Addr
	for text := range strings.FieldsSeq(z[host]) {
		found = append(found, netip.MustParseAddr(text))
	}
	if found == nil {
		return nil, &net.DNSError{Name: host, IsNotFound: true}
	}
	return found, nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func guarded(config outbound.Config, private ...string) *outbound.Route {
	return must(must(outbound.New(config)).Guarded(private))
}

func listen(t testing.TB) net.Listener {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	return listener
}

func portOf(listener net.Listener) uint16 {
	return netip.MustParseAddrPort(listener.Addr().String()).Port()
}

// openProxy allows site.test, which is this machine's loopback.
func openProxy() *Proxy {
	return &Proxy{
		Route: guarded(outbound.Config{Resolver: zone{"site.test": "127.0.0.1"}}, "127.0.0.1"),
		Allow: must(outbound.ParseHosts([]string{"*.test"})),
	}
}

// start returns the proxy's address, and a function that stops it and waits.
func start(t testing.TB, p *Proxy) (string, func()) {
	listener := listen(t)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- p.Serve(ctx, listener) }()
	stop := sync.OnceFunc(func() {
		if cancel(); <-done != nil {
			t.Error("Serve failed")
		}
	})
	t.Cleanup(stop)
	return listener.Addr().String(), stop
}

func send(t testing.TB, address, request string) (*net.TCPConn, *bufio.Reader) {
	conn := must(net.Dial("tcp", address)).(*net.TCPConn)
	t.Cleanup(func() { conn.Close() })
	must(io.WriteString(conn, request))
	return conn, bufio.NewReader(conn)
}

// ask sends a request with no body, and returns the response's status, header and body.
func ask(t *testing.T, address, line string, headers ...string) (int, http.Header, string) {
	_, reader := send(t, address, line+" HTTP/1.1\r\nHost: other.test\r\n"+strings.Join(append(headers, "\r\n"), "\r\n"))
	response := must(http.ReadResponse(reader, nil)) //nolint:bodyclose // It goes with the connection.
	return response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))
}

const established = "HTTP/1.1 200 Connection established\r\n\r\n"

func connectTo(server net.Listener) string {
	return fmt.Sprintf("CONNECT site.test:%d HTTP/1.1\r\n\r\n", portOf(server))
}

func TestForwardsWithoutHopByHopHeaders(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "X-Hop")
		w.Header().Set("X-Hop", "1")
		fmt.Fprint(w, r.Host, r.RequestURI, r.Header) //nolint:gosec // No browser reads it.
	}))
	defer server.Close()
	address, _ := start(t, openProxy())
	where := fmt.Sprintf("site.test:%d/a%%2Fb?x=1;y", portOf(server.Listener))
	status, header, body := ask(t, address, "GET http://"+where,
		"Proxy-Authorization: x", "Proxy-Connection: keep-alive", "Connection: X-Mine", "X-Mine: 1", "X-Kept: 1")
	if status != http.StatusOK || header.Get("X-Hop") != "" || body != where+"map[X-Kept:[1]]" {
		t.Errorf("got %d %v %s", status, header, body)
	}
}

func TestCarriesTLS(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { must(w.Write(must(io.ReadAll(r.Body)))) }))
	defer server.Close()
	p := openProxy()
	p.Allow = must(outbound.ParseHosts([]string{"127.0.0.1"}))
	address, _ := start(t, p)
	client := server.Client()
	client.Transport.(*http.Transport).Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: address})
	sent := strings.Repeat("data", 1<<18)
	response := must(client.Post(server.URL, "text/plain", strings.NewReader(sent))) //nolint:bodyclose // It is closed below.
	defer response.Body.Close()
	if string(must(io.ReadAll(response.Body))) != sent {
		t.Error("the body came back changed")
	}
}

func TestTunnelKeepsEarlyBytesAndHalfCloses(t *testing.T) {
	t.Parallel()
	server := listen(t)
	address, _ := start(t, openProxy())
	client, reader := send(t, address, connectTo(server)+"early")
	_ = client.CloseWrite()
	conn := must(server.Accept())
	fmt.Fprintf(conn, "got %s", must(io.ReadAll(conn)))
	conn.Close()
	if got := string(must(io.ReadAll(reader))); got != established+"got early" {
		t.Errorf("got %q", got)
	}
}

type watchedZone struct {
	zone
	asked chan string
}

func (z watchedZone) LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error) {
	z.asked <- host
	return z.zone.LookupNetIP(ctx, network, host)
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	port := portOf(listen(t))
	resolver, blocked := watchedZone{zone{"site.test": "127.0.0.1"}, make(chan string, 9)}, make(chan string, 9)
	address, _ := start(t, &Proxy{
		Route:     guarded(outbound.Config{Resolver: resolver}),
		Allow:     must(outbound.ParseHosts([]string{"site.test", "gone.test"})),
		OnBlocked: func(host string) { blocked <- host },
	})
	for _, c := range []struct {
		host, reason, says string
		status, lookups    int
	}{
		{"other.test", blockedByAllowList, "--allow-host", 403, 0},
		{"site.test", blockedByPolicy, "operator", 403, 1},
		{"gone.test", "", "no such host", 502, 1},
	} {
		for _, form := range []string{"CONNECT %s:%d", "GET http://%s:%d/"} {
			status, header, body := ask(t, address, fmt.Sprintf(form, c.host, port))
			if status != c.status || header.Get("X-Proxy-Error") != c.reason || !strings.Contains(body, c.says) || strings.Count(body, "\n") != 1 {
				t.Errorf("%s: got %d %v %q", c.host, status, header, body)
			}
			if len(resolver.asked) != c.lookups || c.lookups > 0 && <-resolver.asked != c.host {
				t.Errorf("%s: want %d lookups", c.host, c.lookups)
			}
			if c.reason == blockedByAllowList && <-blocked != c.host || len(blocked) != 0 {
				t.Errorf("%s: OnBlocked was told wrongly", c.host)
			}
		}
	}
	for _, line := range []string{"GET /", "GET ftp://site.test/", "CONNECT site.test:0"} {
		if status, _, _ := ask(t, address, line); status != http.StatusBadRequest {
			t.Errorf("%s: got %d", line, status)
		}
	}
	if status, _, _ := ask(t, address, "GET /", "X: "+strings.Repeat("x", maxHeaderBytes+8192)); status != http.StatusRequestHeaderFieldsTooLarge {
		t.Errorf("a huge header: got %d", status)
	}
}

func TestStoppingClosesEverything(t *testing.T) {
	t.Parallel()
	server := listen(t)
	address, stop := start(t, openProxy())
	var ends []net.Conn
	for _, request := range []string{connectTo(server), fmt.Sprintf("GET http://site.test:%d/ HTTP/1.1\r\nHost: x\r\n\r\n", portOf(server))} {
		client, _ := send(t, address, request)
		conn := must(server.Accept())
		defer conn.Close()
		ends = append(ends, client, conn)
	}
	stop()
	for i, end := range ends {
		_ = end.SetDeadline(time.Now().Add(time.Minute))
		if _, err := io.ReadAll(end); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("connection %d is still open", i)
		}
	}
}

func TestGateHoldsConnectionsPastItsLimit(t *testing.T) {
	t.Parallel()
	done := make(chan struct{})
	g := &gate{Listener: listen(t), slots: make(chan struct{}, 1), done: done}
	for range 3 {
		send(t, g.Addr().String(), "")
	}
	must(g.Accept()).Close()
	g.leave()
	must(g.Accept()).Close()
	close(done)
	if _, err := g.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a full gate accepted: %v", err)
	}
}

func TestAStalledTunnelEnds(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		client, near := net.Pipe()
		far, server := net.Pipe()
		go tunnel(t.Context(), near, far, nil, stallTimeout)
		go func() { _, _ = io.Copy(io.Discard, server) }()
		must(io.ReadFull(client, make([]byte, len(established))))
		for range 5 { // Bytes in one direction keep it open.
			time.Sleep(stallTimeout / 2)
			must(client.Write([]byte("x")))
		}
		last := time.Now()
		must(io.ReadAll(client))
		if waited := time.Since(last); waited < stallTimeout || waited > 2*stallTimeout {
			t.Errorf("it ended after %v", waited)
		}
	})
}

func BenchmarkTunnel(b *testing.B) {
	server := listen(b)
	address, _ := start(b, openProxy())
	client, _ := send(b, address, connectTo(server))
	conn := must(server.Accept())
	defer conn.Close()
	go func() { _, _ = io.Copy(io.Discard, conn) }()
	block := make([]byte, 1<<20)
	b.SetBytes(int64(len(block)))
	for b.Loop() {
		must(client.Write(block))
	}
}
