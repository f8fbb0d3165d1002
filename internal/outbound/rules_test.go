package outbound

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/net/http/httpproxy"
)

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

func guarded(config Config, private ...string) *Route {
	return must(must(New(config)).Guarded(private))
}

func TestHosts(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ pattern, allowed, refused string }{
		{"Example.com.", "example.com EXAMPLE.COM.:8080", "a.example.com badexample.com example.com.evil.test"},
		{"*.example.com", "a.example.com a.b.example.com", "example.com badexample.com"},
		{"**.example.com:443", "example.com a.example.com", "example.com:80 badexample.com"},
		{"*", "a.test:1 [2001:db8::1] 192.0.2.1", ""},
		{"*:443", "a.test", "a.test:22"},
		{"[2001:DB8:0::1]:443", "[2001:db8::1]", "[2001:db8::1]:80 [2001:db8::2]"},
		{"192.0.2.1", "192.0.2.1 [::ffff:192.0.2.1]", "192.0.2.10"},
		{"*.2.1", "", "192.0.2.1"},
	} {
		list := must(ParseHosts([]string{c.pattern}))
		for hosts, want := range map[string]bool{c.allowed: true, c.refused: false} {
			for host := range strings.FieldsSeq(hosts) {
				if got := list.Has(must(ParseTarget(host, 443))); got != want {
					t.Errorf("%s allows %s: %v", c.pattern, host, got)
				}
			}
		}
	}
}

func TestBadEntriesAreNamed(t *testing.T) {
	t.Parallel()
	both := []string{"", "a..b", "a:0", "a:70000", "a:", "a.*.b", "*.", "[x]", "[::1", "[fe80::1%eth0]", "é.test", "http://a.test", "10.0.0.0/33"}
	for _, entry := range both {
		if _, err := ParseHosts([]string{entry}); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("%q", entry)) {
			t.Errorf("allow-list with %q: %v", entry, err)
		}
	}
	for _, entry := range append(both, "*", "10.0.0", "10.0.0.256") {
		if err := CheckPrivate([]string{entry}); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("%q", entry)) {
			t.Errorf("guard with %q: %v", entry, err)
		}
	}
}

func TestGuardRefusesWhatIsNotPublic(t *testing.T) {
	t.Parallel()
	const (
		private = `0.0.0.0 0.1.2.3 10.1.2.3 100.64.0.1 100.127.255.255 127.0.0.1 127.9.9.9 169.254.1.1 172.16.0.1 172.31.255.255
			192.0.0.8 192.168.1.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 ::ffff:0:a00:1
			64:ff9b::a00:1 64:ff9b:1::1 100::1 2001::1 2002:a00:1:: fc00::1 fd00::1 fe80::1 fe80::1%eth0 fec0::1 ff02::1`
		public = "11.0.0.1 100.128.0.1 172.32.0.1 223.255.255.254 ::ffff:11.0.0.1 64:ff9b::b00:1 2600::1"
	)
	for addresses, want := range map[string]error{private: ErrPrivate, public: nil} {
		for address := range strings.FieldsSeq(addresses) {
			guard := guarded(Config{Resolver: zone{"a.test": address}})
			for _, host := range []string{"a.test", address} {
				if _, err := guard.addresses(t.Context(), Target{host, 80}); !errors.Is(err, want) {
					t.Errorf("%s as %s: got %v, want %v", address, host, err, want)
				}
			}
		}
	}
}

func TestGuardPassesWhatTheOperatorLists(t *testing.T) {
	t.Parallel()
	guard := guarded(Config{Resolver: zone{
		"mixed.test": "127.0.0.1 11.0.0.1 10.1.2.3 10.2.0.1 fd00::1 fd00::2 192.168.0.1", "git.corp.test": "172.16.0.1",
	}}, "10.1.0.0/16", "fd00::1")
	guard = must(guard.Guarded([]string{"192.168.0.1:443", "*.corp.test"}))
	for host, want := range map[string]string{
		"mixed.test:80":  "[11.0.0.1:80 10.1.2.3:80 [fd00::1]:80]",
		"git.corp.test":  "[172.16.0.1:443]",
		"172.16.0.1":     "[]",
		"192.168.0.1":    "[192.168.0.1:443]",
		"192.168.0.1:22": "[]",
	} {
		if got, _ := guard.addresses(t.Context(), must(ParseTarget(host, 443))); fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, want %s", host, got, want)
		}
	}
}

func TestDialTriesTheNextAddress(t *testing.T) {
	t.Parallel()
	server := must(net.Listen("tcp", "127.0.0.1:0"))
	defer server.Close()
	good := netip.MustParseAddrPort(server.Addr().String())
	// The zero address fails before anything is sent.
	conn := must(dialFirst(t.Context(), []netip.AddrPort{{}, {}, good, good}))
	defer conn.Close()
	if conn.RemoteAddr().String() != good.String() {
		t.Errorf("reached %s", conn.RemoteAddr())
	}
	if _, err := dialFirst(t.Context(), []netip.AddrPort{{}, {}}); err == nil {
		t.Error("no address works, yet there is no error")
	}
}

func TestOpeningAHostForOneTenantOpensItForNoOther(t *testing.T) {
	t.Parallel()
	all := guarded(Config{}, "10.0.0.1", "10.0.0.2", "10.0.0.3")
	one, other := must(all.Guarded([]string{"10.1.0.1"})), must(all.Guarded([]string{"10.2.0.1"}))
	for route, want := range map[*Route]error{one: nil, other: ErrPrivate, all: ErrPrivate} {
		if _, err := route.addresses(t.Context(), Target{"10.1.0.1", 80}); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestGuardBehindAProxy(t *testing.T) {
	t.Parallel()
	route := guarded(Config{Proxy: httpproxy.Config{HTTPSProxy: "proxy.test"}, Resolver: zone{
		"example.com": "11.0.0.1", "inner.example.com": "10.0.0.1", "mixed.example.com": "11.0.0.1 10.0.0.1", "opened.example.com": "10.9.0.1",
	}}, "10.9.0.0/16", "git.corp.test")
	for hosts, want := range map[string]error{
		"example.com unresolved.example.com opened.example.com git.corp.test 11.0.0.1 10.9.0.2":                          nil,
		"inner.example.com mixed.example.com 10.0.0.1 [fd00::1] wiki wiki.internal db.default.svc 0x0a.1 167772161 10.1": ErrPrivate,
	} {
		for host := range strings.FieldsSeq(hosts) {
			if err := route.vet(t.Context(), must(ParseTarget(host, 443))); !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", host, err, want)
			}
		}
	}
}

func TestAWildcardForASecretStopsAtAPublicSuffix(t *testing.T) {
	hosts, err := ParseHosts([]string{"*.amazonaws.com"})
	for host, want := range map[string]bool{"sts.amazonaws.com": true, "anyones.s3.amazonaws.com": false} {
		if got := hosts.HasOnWeb(Target{Host: host, Port: 443}); err != nil || got != want {
			t.Errorf("%s: got %v (%v)", host, got, err)
		}
	}
}
