package egress

import (
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/secret"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const value = "tok_5f1c9a7e03b24d68a1c0ffee4242b7d9e1a3"

var (
	placeholder = secret.Placeholder("TOKEN")
	masked      = strings.Repeat("*", len(value))
)

// A stage is a proxy, and a server behind it that is both example.com, which has the secret TOKEN, and www.example.com.
type stage struct {
	t      testing.TB
	server *httptest.Server
	tenant *tenant
	client *http.Client
	proxy  string
	// home and away are the server's two URLs.
	home, away string
}

func newStage(t testing.TB, newServer func(http.Handler) *httptest.Server, serve http.HandlerFunc) *stage {
	s := &stage{t: t, server: newServer(serve)}
	t.Cleanup(s.server.Close)
	s.home, s.away = strings.Replace(s.server.URL, "127.0.0.1", "example.com", 1), strings.Replace(s.server.URL, "127.0.0.1", "www.example.com", 1)
	config, roots := outbound.Config{Resolver: sites}, x509.NewCertPool()
	if own := s.server.Certificate(); own != nil {
		config.ExtraCAs = append(config.ExtraCAs, own)
		roots.AddCert(own)
	}
	route := guarded(config, "127.0.0.1")
	exit := newExit(t, route)
	s.tenant = newTenant(route, s.secret("TOKEN", value, &spindlev1.HostCredential{}))
	s.proxy, _ = start(t, must(exit.Proxy(Client{Tenant: s.tenant}, []string{"*"})))
	roots.AddCert(exit.authority.root)
	s.client = &http.Client{Transport: &http.Transport{
		Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: s.proxy}), TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, DisableCompression: true,
	}}
	t.Cleanup(s.client.CloseIdleConnections)
	return s
}

func (s *stage) secret(name, value string, credential *spindlev1.HostCredential) *secret.Secret {
	credential.Hosts = []string{must(url.Parse(s.home)).Host}
	return secret.New(&spindlev1.Secret{Name: name, Use: &spindlev1.SecretUse{Kind: &spindlev1.SecretUse_Hosts{Hosts: credential}}}, value)
}

func (s *stage) request(address string, headers ...string) *http.Request {
	request := must(http.NewRequestWithContext(s.t.Context(), http.MethodGet, address, nil))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	return request
}

type answer struct {
	*http.Response
	body string
}

func (s *stage) do(request *http.Request) answer {
	response := must(s.client.Do(request)) //nolint:bodyclose // It is closed below.
	defer response.Body.Close()
	return answer{response, string(must(io.ReadAll(response.Body)))}
}

func (s *stage) get(address string, headers ...string) answer {
	return s.do(s.request(address, headers...))
}

func basic(login string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(login)) }

// witness is a server that reports one header of each request.
func witness(header string) (http.HandlerFunc, chan string) {
	seen := make(chan string, 8)
	return func(_ http.ResponseWriter, r *http.Request) { seen <- r.Header.Get(header) }, seen
}

func TestWhereAValueGoes(t *testing.T) {
	t.Parallel()
	seen := make(chan string, 1)
	s := newStage(t, httptest.NewTLSServer, func(_ http.ResponseWriter, r *http.Request) {
		seen <- r.Header.Get(r.Header.Get("Look-At")) + r.URL.RawQuery + string(must(io.ReadAll(r.Body)))
	})
	custom := secret.Placeholder("CUSTOM")
	s.tenant.keep(s.secret("CUSTOM", "custom-value", &spindlev1.HostCredential{Headers: []string{"x-custom"}}), s.secret("TOKEN", value, &spindlev1.HostCredential{Username: "ada"}))
	for _, c := range []struct{ address, header, sent, want string }{
		{s.home, "Authorization", "Bearer " + placeholder, "Bearer " + value},
		{s.home, "Authorization", basic("me:" + placeholder), basic("me:" + value)},
		{s.home, "Authorization", basic(placeholder + ":"), basic(value + ":")},
		{s.home, "Authorization", basic(anyLogin), basic("ada:" + value)},
		{s.home, "X-Api-Key", placeholder, value},
		{s.home, "X-Custom", custom, "custom-value"},
		{s.home, "Authorization", custom, custom},
		{s.home, "User-Agent", placeholder, placeholder},
		{s.home, "Authorization", secret.Placeholder("OTHER"), secret.Placeholder("OTHER")},
		{s.home + "/?" + placeholder, "Accept", "", placeholder},
		{s.away, "Authorization", "Bearer " + placeholder, "Bearer " + placeholder},
		{s.away, "Authorization", basic(anyLogin), basic(anyLogin)},
	} {
		got := s.get(c.address, "Look-At: "+c.header, c.header+": "+c.sent)
		if sent := <-seen; sent != c.want {
			t.Errorf("%s with %s: %s: the server got %q, want %q", c.address, c.header, c.sent, sent, c.want)
		}
		if ended := !got.TLS.PeerCertificates[0].Equal(s.server.Certificate()); ended != strings.HasPrefix(c.address, s.home) {
			t.Errorf("%s: the proxy ended TLS: %v", c.address, ended)
		}
	}
	if s.do(must(http.NewRequestWithContext(t.Context(), http.MethodPost, s.home, strings.NewReader(placeholder)))); <-seen != placeholder {
		t.Error("a body was changed")
	}
}

func TestAChangeReachesAnOpenConnection(t *testing.T) {
	t.Parallel()
	serve, seen := witness("Authorization")
	s := newStage(t, httptest.NewTLSServer, serve)
	for _, c := range []struct {
		secrets secret.Set
		want    string
	}{{s.tenant.secrets, value}, {secret.Set{s.secret("TOKEN", "the-second-value", &spindlev1.HostCredential{})}, "the-second-value"}, {nil, placeholder}} {
		s.tenant.keep(c.secrets...)
		got := s.get(s.home, "Authorization: "+placeholder)
		if sent := <-seen; sent != c.want || got.TLS.PeerCertificates[0].Equal(s.server.Certificate()) {
			t.Errorf("the server got %q, want %q on the first connection", sent, c.want)
		}
	}
}

func TestARedirectCarriesOnlyThePlaceholder(t *testing.T) {
	t.Parallel()
	seen := make(chan string, 2)
	s := newStage(t, httptest.NewTLSServer, func(w http.ResponseWriter, r *http.Request) {
		if seen <- r.Header.Get("X-Api-Key"); !strings.HasPrefix(r.Host, "www.") {
			http.Redirect(w, r, "https://www."+r.Host, http.StatusFound) //nolint:gosec // The redirect is what is tested.
		}
	})
	s.get(s.home, "X-Api-Key: "+placeholder)
	if first, second := <-seen, <-seen; first != value || second != placeholder {
		t.Errorf("the two hosts got %q and %q", first, second)
	}
}

func TestRequestsThatGetNoValue(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	serve, seen := witness("Authorization")
	secure, plain, lost := newStage(t, httptest.NewTLSServer, serve), newStage(t, httptest.NewServer, serve), newStage(t, httptest.NewTLSServer, serve)
	lost.tenant.secrets[0].Unreadable = true
	impostor := newStage(t, httptest.NewTLSServer, serve)
	impostor.tenant.reroute(guarded(outbound.Config{Resolver: sites}, "127.0.0.1"))
	bearer := "Authorization: " + placeholder
	for _, c := range []struct {
		stage   *stage
		headers []string
		status  int
		says    string
	}{
		{secure, []string{bearer, "Host: " + must(url.Parse(secure.away)).Host}, 421, "only requests for example.com"},
		{secure, []string{bearer, "Host: example.com:1"}, 421, "only requests for example.com"},
		{secure, []string{bearer, "Connection: Upgrade", "Upgrade: websocket"}, 403, "upgrade"},
		{secure, []string{bearer + strings.Repeat(" "+placeholder, maxReplacements)}, 403, "16 placeholders"},
		{plain, []string{bearer}, 403, "TOKEN is sent only over HTTPS"},
		{plain, []string{"Authorization: " + basic(anyLogin)}, 403, "TOKEN is sent only over HTTPS"},
		{lost, []string{bearer}, 403, "TOKEN cannot be decrypted"},
		{impostor, []string{bearer}, 502, "unknown authority"},
	} {
		if got := c.stage.get(c.stage.home, c.headers...); got.StatusCode != c.status || !strings.Contains(got.body, c.says) || len(seen) > 0 {
			t.Errorf("%q: got %d %q, and the server %d requests", c.headers, got.StatusCode, got.body, len(seen))
		}
	}
}

func TestPlainHTTPWhereTheSecretAllowsIt(t *testing.T) {
	t.Parallel()
	seen := make(chan string, 1)
	s := newStage(t, httptest.NewServer, func(_ http.ResponseWriter, r *http.Request) { seen <- r.Host + " " + r.Header.Get("Authorization") })
	s.tenant.keep(s.secret("TOKEN", value, &spindlev1.HostCredential{PlainHttp: true}))
	host := must(url.Parse(s.home)).Host
	for _, start := range []string{
		"GET " + s.home + "/ HTTP/1.1\r\nHost: www.example.com", // The URL counts, and not the header.
		"CONNECT " + host + " HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\nHost: " + host,
	} {
		if send(t, s.proxy, start+"\r\nAuthorization: "+placeholder+"\r\n\r\n"); <-seen != host+" "+value {
			t.Errorf("%q did not bring the value to its host", start)
		}
	}
}

func TestAnEchoIsMasked(t *testing.T) {
	t.Parallel()
	compressed := func(encoding string, compress func(io.Writer) io.WriteCloser) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", encoding)
			out := compress(w)
			must(io.WriteString(out, "<"+value+">"))
			out.Close()
		}
	}
	raw := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			must(io.WriteString(conn, text))
			conn.Close()
		}
	}
	for name, c := range map[string]struct {
		serve http.HandlerFunc
		want  string
	}{
		"body": {func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<", value) }, "<" + masked},
		"a byte at a time": {func(w http.ResponseWriter, _ *http.Request) {
			for _, b := range []byte("<" + value + ">") {
				must(w.Write([]byte{b}))
				_ = http.NewResponseController(w).Flush()
			}
		}, "<" + masked + ">"},
		"gzip":             {compressed("gzip", func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }), "<" + masked + ">"},
		"deflate":          {compressed("deflate", func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) }), "<" + masked + ">"},
		"another encoding": {compressed("br", func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) }), "cannot be checked"},
		"two encodings":    {compressed("gzip, gzip", func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }), "cannot be checked"},
		"login":            {func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, basic("me:"+value)) }, "Basic bWU6" + masked},
		"header":           {func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Location", "/?t="+value) }, "/?t=" + masked},
		"header's name":    {func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X-"+value, "1") }, "Date"},
		"early hint":       {raw("HTTP/1.1 103 Hints\r\nLink: " + value + "\r\n\r\nHTTP/1.1 204 Done\r\n\r\n"), "Link:[" + masked},
		"trailer":          {raw("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nTrailer: Last\r\n\r\n1\r\n\n\r\n0\r\nLast: " + value + "\r\n\r\n"), "Last:[" + masked},
		"status":           {raw("HTTP/1.1 400 " + value + "\r\nContent-Length: 0\r\n\r\n"), "400 Bad Request"},
		"malformed":        {raw(value + "\r\n\r\n"), masked},
	} {
		s := newStage(t, httptest.NewTLSServer, c.serve)
		var all string
		trace := &httptrace.ClientTrace{Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
			all += fmt.Sprint(header)
			return nil
		}}
		got := s.do(s.request(s.home).WithContext(httptrace.WithClientTrace(t.Context(), trace)))
		if all += fmt.Sprint(got.Status, got.Header, got.body, got.Trailer); !strings.Contains(all, c.want) || strings.Contains(strings.ToLower(all), value) {
			t.Errorf("%s: got %s", name, all)
		}
	}
}

func TestOnlyWhatCanBeCheckedIsAskedFor(t *testing.T) {
	t.Parallel()
	serve, seen := witness("Accept-Encoding")
	s := newStage(t, httptest.NewTLSServer, serve)
	for want, headers := range map[string][][]string{
		"gzip":     {{"Accept-Encoding: br, gzip, zstd"}},
		"identity": {nil, {"Accept-Encoding: br"}, {"Accept-Encoding: gzip", "Range: bytes=5-"}},
	} {
		for _, headers := range headers {
			if s.get(s.home, headers...); <-seen != want {
				t.Errorf("%q did not ask for %s", headers, want)
			}
		}
	}
}

func TestALineOfAStreamIsNotHeldBack(t *testing.T) {
	t.Parallel()
	s := newStage(t, httptest.NewTLSServer, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "data: first\n")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	response := must(s.client.Do(s.request(s.home))) //nolint:bodyclose // It is closed below.
	defer response.Body.Close()
	must(io.ReadFull(response.Body, make([]byte, len("data: first\n"))))
}

func TestVariablesHaveOnlyPlaceholders(t *testing.T) {
	t.Parallel()
	route := guarded(outbound.Config{})
	owner := newTenant(route)
	proxy := must(newExit(t, route).Proxy(Client{Tenant: owner}, nil))
	if env := proxy.Variables(t.Context()); env != nil {
		t.Errorf("with no secret: %q", env)
	}
	owner.keep((&stage{home: "https://example.com"}).secret("TOKEN", value, &spindlev1.HostCredential{}))
	if env := strings.Join(proxy.Variables(t.Context()), "\n"); !strings.Contains(env, "TOKEN="+placeholder) || !strings.Contains(env, "SSL_CERT_FILE=") || strings.Contains(env, value) {
		t.Errorf("with a secret: %s", env)
	}
}

func TestStoppingEndsAnInterceptedRequest(t *testing.T) {
	t.Parallel()
	server, route := listen(t), guarded(outbound.Config{Resolver: sites}, "127.0.0.1")
	host := fmt.Sprint("site.test:", portOf(server))
	owner := newTenant(route, (&stage{home: "http://" + host}).secret("TOKEN", value, &spindlev1.HostCredential{}))
	address, stop := start(t, must(newExit(t, route).Proxy(Client{Tenant: owner}, []string{"*"})))
	client, _ := send(t, address, connectTo(server)+"GET / HTTP/1.1\r\nHost: "+host+"\r\n\r\n")
	far := must(server.Accept())
	defer far.Close()
	stop()
	for _, end := range []net.Conn{client, far} {
		_, _ = io.ReadAll(end) // It returns once the proxy has let go.
	}
}

func TestLargeDownloadsArriveWholeOrFail(t *testing.T) {
	t.Parallel()
	content := make([]byte, 2*spliceBytes+batchBytes+7)
	must(rand.Read(content))
	serve := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(len(content)))
		_, _ = w.Write(content[:len(content)-len(r.URL.RawQuery)]) // The proxy may have gone.
	}
	plain, secure := newStage(t, httptest.NewServer, serve), newStage(t, httptest.NewTLSServer, serve)
	for address, s := range map[string]*stage{plain.away: plain, plain.home: plain, secure.home: secure} {
		for _, headers := range [][]string{nil, nil, {"Connection: close"}} {
			if s.get(address, headers...).body != string(content) {
				t.Errorf("%s came changed", address)
			}
		}
		response := must(s.client.Do(s.request(address + "/?short"))) //nolint:bodyclose // It is closed below.
		if _, err := io.Copy(io.Discard, response.Body); err == nil {
			t.Errorf("%s: a short body seemed whole", address)
		}
		response.Body.Close()
	}
}
