package egress

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/test/bufconn"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/outbound"
)

func TestAResponsesHeaderIsBounded(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	s := newStage(t, httptest.NewServer, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X", strings.Repeat("x", 128<<10)) })
	if got := s.get(s.away); got.StatusCode != http.StatusBadGateway || !strings.Contains(got.body, "131072 bytes") {
		t.Errorf("got %d %q", got.StatusCode, got.body)
	}
}

type muteZone struct{}

func (muteZone) LookupNetIP(ctx context.Context, _, _ string) ([]netip.Addr, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestAHeaderAndAConnectionHaveHalfAMinute(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	proxy := must(newExit(t, guarded(outbound.Config{Resolver: muteZone{}})).Proxy(Client{}, []string{"site.test"}))
	synctest.Test(t, func(t *testing.T) {
		listener := bufconn.Listen(1 << 10)
		go func() { _ = proxy.Serve(t.Context(), listener, nil) }()
		for rest, want := range map[string]string{"": "", "Connection: close\r\n\r\n": "502 Bad Gateway"} {
			conn, began := must(listener.Dial()), time.Now()
			must(fmt.Fprint(conn, "GET http://site.test/ HTTP/1.1\r\nHost: x\r\n", rest))
			if got := string(must(io.ReadAll(conn))); !strings.Contains(got, want) || time.Since(began) != 30*time.Second {
				t.Errorf("after %v: %q", time.Since(began), got)
			}
		}
	})
}
