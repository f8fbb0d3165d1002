package egress

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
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

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/secret"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line overrides it.
	goleak.VerifyTestMain(m)
}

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

// A tenant is one whose secrets and route a test changes.
type tenant struct {
	mu      sync.Mutex
	secrets secret.Set
	route   *outbound.Route
	current context.Context
	outdate context.CancelFunc
}

func newTenant(route *outbound.Route, secrets ...*secret.Secret) *tenant {
	t := &tenant{secrets: secrets, outdate: func() {}}
	t.reroute(route)
	return t
}

func (t *tenant) reroute(route *outbound.Route) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.outdate()
	t.route = route
	t.current, t.outdate = context.WithCancel(context.Background())
}

func (t *tenant) keep(secrets ...*secret.Secret) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.secrets = secrets
}

func (t *tenant) Route() (*outbound.Route, context.Context) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.route, t.current
}

func (t *tenant) Secrets(context.Context, string, string) (secret.Set, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.secrets, nil
}

// sites are this machine's loopback.
var sites = zone{"site.test": "127.0.0.1", "other.test": "127.0.0.1", "example.com": "127.0.0.1", "www.example.com": "127.0.0.1"}

func newExit(t testing.TB, route *outbound.Route, mirrors ...string) *Exit {
	return must(NewExit(Config{Guarded: route, Mirrors: mirrors, Dir: t.TempDir(), Logger: slog.Default()}))
}

// openProxy works for nobody, and reaches loopback.
func openProxy(t testing.TB) *Proxy {
	return must(newExit(t, guarded(outbound.Config{Resolver: sites}, "127.0.0.1")).Proxy(Client{}, []string{"*.test", "127.0.0.1"}))
}

// start returns the proxy's address, and a function that stops it and waits.
func start(t testing.TB, p *Proxy) (string, func()) { return startTelling(t, p, func(string) {}) }

func startTelling(t testing.TB, p *Proxy, onBlocked func(string)) (string, func()) {
	listener := listen(t)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- p.Serve(ctx, listener, onBlocked) }()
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
	address, _ := start(t, openProxy(t))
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
	address, _ := start(t, openProxy(t))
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
	address, _ := start(t, openProxy(t))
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
	captest.Cap(t)
	port := portOf(listen(t))
	resolver, blocked := watchedZone{zone{"site.test": "127.0.0.1"}, make(chan string, 9)}, make(chan string, 9)
	proxy := must(newExit(t, guarded(outbound.Config{Resolver: resolver})).Proxy(Client{}, []string{"site.test", "gone.test", "denied.test"}, "denied.test"))
	address, _ := startTelling(t, proxy, func(host string) { blocked <- host })
	for _, c := range []struct {
		host, reason, says string
		status, lookups    int
	}{
		{"other.test", blockedByAllowList, "--allow-host", 403, 0},
		{"site.test", blockedByPolicy, "operator", 403, 1},
		{"denied.test", blockedByPolicy, "denied host", 403, 0},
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
	address, stop := start(t, openProxy(t))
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
	captest.Cap(t)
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
	captest.Cap(t)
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

func TestClosingAPrivateHostEndsItsConnectionsAlone(t *testing.T) {
	t.Parallel()
	shared, server := guarded(outbound.Config{Resolver: sites}), listen(t)
	owner := newTenant(must(shared.Guarded([]string{"site.test", "other.test"})))
	address, _ := start(t, must(newExit(t, shared).Proxy(Client{Tenant: owner}, []string{"*"})))
	open := func(request string) net.Conn {
		send(t, address, fmt.Sprintf(request, portOf(server)))
		conn := must(server.Accept())
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	closed := []net.Conn{open("CONNECT site.test:%d HTTP/1.1\r\n\r\n"), open("GET http://site.test:%d/ HTTP/1.1\r\nHost: x\r\n\r\n")}
	_, kept := send(t, address, fmt.Sprintf("CONNECT other.test:%d HTTP/1.1\r\n\r\n", portOf(server)))
	far := must(server.Accept())

	owner.reroute(must(shared.Guarded([]string{"other.test"})))
	for _, conn := range closed {
		_, _ = io.ReadAll(conn) // It returns once the proxy has let go.
	}
	if status, _, _ := ask(t, address, fmt.Sprintf("GET http://site.test:%d/", portOf(server))); status != http.StatusForbidden {
		t.Errorf("the closed host gave %d", status)
	}
	must(io.WriteString(far, "still here"))
	far.Close()
	if got := string(must(io.ReadAll(kept))); got != established+"still here" {
		t.Errorf("the open host's tunnel gave %q", got)
	}
}
