package chaos_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/toxics"
	"github.com/rs/zerolog"
)

func init() { toxics.Register("stall", new(stallToxic)) }

// A link carries the connections to one address through toxiproxy.
type link struct {
	proxy  *toxiproxy.Proxy
	stalls []*stallToxic
}

func newLink(tb testing.TB, name, address, upstream string) *link {
	tb.Helper()
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	l := &link{proxy: toxiproxy.NewProxy(server, name, address, upstream)}
	for _, direction := range []string{"upstream", "downstream"} {
		added, err := l.proxy.Toxics.AddToxicJson(strings.NewReader(`{"type": "stall", "stream": "` + direction + `"}`))
		must(tb, err)
		l.stalls = append(l.stalls, added.Toxic.(*stallToxic))
	}
	must(tb, l.proxy.Start())
	tb.Cleanup(l.proxy.Stop)
	return l
}

// cut breaks the link's connections, and refuses new ones until mend.
func (l *link) cut() { l.proxy.Stop() }

// mend may find the port still open, in a process that another test has forked and not yet started.
func (l *link) mend(ctx context.Context) error {
	return eventually(ctx, func(context.Context) error { return l.proxy.Start() })
}

// A way is some of a link's directions.
type way func(*link) []*stallToxic

func bothWays(l *link) []*stallToxic    { return l.stalls }
func answersOnly(l *link) []*stallToxic { return l.stalls[1:] }

// blackHole has links carry nothing, and yet stay open, for as long as during runs.
func blackHole(links []*link, directions way, during func()) {
	for _, l := range links {
		for _, stall := range directions(l) {
			stall.held.Lock()
			defer stall.held.Unlock()
		}
	}
	during()
}

// A stallToxic holds bytes back and delivers them late, as TCP does across a partition.
// Toxiproxy's own timeout toxic drops them, and so has to close the connection afterwards.
type stallToxic struct{ held sync.RWMutex }

func (s *stallToxic) Pipe(stub *toxics.ToxicStub) {
	for {
		select {
		case <-stub.Interrupt:
			return
		case chunk := <-stub.Input:
			s.pass()
			if chunk == nil {
				stub.Close()
				return
			}
			stub.Output <- chunk
		}
	}
}

func (s *stallToxic) pass() {
	s.held.RLock()
	defer s.held.RUnlock()
}
