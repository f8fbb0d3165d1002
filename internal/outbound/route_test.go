package outbound

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/text/encoding/unicode"

	"github.com/spindle/spindle/internal/outbound/proxytest"
)

// site redirects to its query, if it has one. Its URL has the name example.com.
func site(t *testing.T, newServer func(http.Handler) *httptest.Server) (*httptest.Server, string) {
	server := newServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery != "" {
			http.Redirect(w, r, r.URL.RawQuery, http.StatusFound) //nolint:gosec // The redirect is what is tested.
		}
	}))
	t.Cleanup(server.Close)
	return server, strings.Replace(server.URL, "127.0.0.1", "example.com", 1)
}

func get(route *Route, address string) error {
	client := http.Client{Transport: route.Transport()}
	defer client.CloseIdleConnections()
	response, err := client.Get(address)
	if err != nil {
		return err
	}
	if response.Body.Close(); response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return nil
}

func behind(proxy *proxytest.Proxy, noProxy string, trusted ...*x509.Certificate) Config {
	return Config{Proxy: httpproxy.Config{HTTPProxy: proxy.Address, HTTPSProxy: proxy.Address, NoProxy: noProxy}, Resolver: proxytest.Loopback{}, ExtraCAs: trusted}
}

func TestRequestsAndTunnelsTakeTheProxyUnlessNoProxySaysOtherwise(t *testing.T) {
	t.Parallel()
	_, plain := site(t, httptest.NewServer)
	server, secure := site(t, httptest.NewTLSServer)
	greeter := must(net.Listen("tcp", "127.0.0.1:0"))
	defer greeter.Close()
	for _, newServer := range []func(http.Handler) *httptest.Server{httptest.NewServer, httptest.NewTLSServer} {
		for noProxy, want := range map[string]string{"": "[CONNECT example.com CONNECT ssh.example.com GET example.com]", "example.com": "[]"} {
			proxy := proxytest.Start(t, newServer)
			route := guarded(behind(proxy, noProxy, server.Certificate()), "**.example.com")
			if err := errors.Join(get(route, plain), get(route, secure)); err != nil {
				t.Fatal(err)
			}
			conn := must(route.Dial(t.Context(), Target{"ssh.example.com", uint16(greeter.Addr().(*net.TCPAddr).Port)}))
			far := must(greeter.Accept())
			must(io.WriteString(far, "hello"))
			far.Close()
			if heard, seen := string(must(io.ReadAll(conn))), fmt.Sprint(proxy.Seen()); heard != "hello" || seen != want {
				t.Errorf("%s with NO_PROXY=%s: heard %q, and the proxy saw %s", proxy.URL, noProxy, heard, seen)
			}
			conn.Close()
		}
	}
}

func TestTheGuardHoldsOnARedirectAndForTheProxyItself(t *testing.T) {
	t.Parallel()
	server, open := site(t, httptest.NewServer)
	proxy := proxytest.Start(t, httptest.NewServer)
	for _, config := range []Config{{Resolver: proxytest.Loopback{}}, behind(proxy, "")} {
		route := guarded(config, "example.com")
		for _, closed := range []string{server.URL, strings.Replace(open, "//", "//www.", 1), proxy.URL} {
			if err := get(route, open+"/?"+closed); !errors.Is(err, ErrPrivate) {
				t.Errorf("a redirect to %s: got %v", closed, err)
			}
		}
	}
	if seen := fmt.Sprint(proxy.Seen()); seen != "[GET example.com]" {
		t.Errorf("the proxy saw %s", seen)
	}
}

func TestProxyFailuresAreNamedWithoutThePassword(t *testing.T) {
	t.Parallel()
	proxy := proxytest.Start(t, httptest.NewServer)
	route := must(New(Config{Proxy: httpproxy.Config{HTTPSProxy: strings.Replace(proxy.URL, "//", "//staff:hunter2@", 1)}}))
	_, err := route.Dial(t.Context(), Target{"example.com", 1})
	failures := map[string]error{"the upstream proxy answered 407": err}
	_, failures["HTTPS_PROXY must be like"] = New(Config{Proxy: httpproxy.Config{HTTPSProxy: "ftp://a:hunter2@proxy.test"}}) //nolint:gosec // It is made up.
	_, failures["HTTP_PROXY must be like"] = New(Config{Proxy: httpproxy.Config{HTTPProxy: "http://a:hunter2@proxy.test:port"}})
	for want, err := range failures {
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestExtraCAs(t *testing.T) {
	t.Parallel()
	server, _ := site(t, httptest.NewTLSServer)
	if err := get(Direct(), server.URL); !errors.As(err, new(x509.UnknownAuthorityError)) {
		t.Errorf("with no extra authority: %v", err)
	}
	read := func(content string) ([]*x509.Certificate, error) {
		path := filepath.Join(t.TempDir(), "ca.pem")
		return ReadCAs(must(path, os.WriteFile(path, []byte(content), 0o600)))
	}
	block := func(kind string, data []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}))
	}
	file := block("CERTIFICATE", server.Certificate().Raw) + block("PRIVATE KEY", []byte("key"))
	for _, content := range []string{
		"\uFEFF" + strings.ReplaceAll(file, "\n", "\r\n"), must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(file)),
	} {
		if err := get(must(New(Config{ExtraCAs: must(read(content))})), server.URL); err != nil {
			t.Error(err)
		}
	}
	for content, want := range map[string]string{"": "has no certificate", file + block("CERTIFICATE", []byte("junk")): "certificate 2 of"} {
		if _, err := read(content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
