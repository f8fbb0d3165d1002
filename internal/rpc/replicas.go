package rpc

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/resolver"
)

const (
	replicasScheme = "replicas"
	lookupInterval = 2 * time.Second
	lookupTimeout  = 5 * time.Second
)

// replicas resolves a list of HOST:PORT. gRPC's own resolver takes one name, and
// looks it up again no sooner than after 30 s, in which a rollout can replace every replica.
type replicas []string

func (replicas) Scheme() string { return replicasScheme }

func (r replicas) Build(_ resolver.Target, conn resolver.ClientConn, _ resolver.BuildOptions) (resolver.Resolver, error) {
	ctx, stop := context.WithCancel(context.Background())
	w := &nameWatch{conn: conn, stop: stop, found: make([][]resolver.Endpoint, len(r))}
	for i, name := range r {
		w.lookups.Go(func() { w.follow(ctx, i, strings.TrimSpace(name)) })
	}
	return w, nil
}

type nameWatch struct {
	conn    resolver.ClientConn
	stop    context.CancelFunc
	lookups sync.WaitGroup

	mu    sync.Mutex
	found [][]resolver.Endpoint // For each name.
}

func (*nameWatch) ResolveNow(resolver.ResolveNowOptions) {}

func (w *nameWatch) Close() {
	w.stop()
	w.lookups.Wait()
}

// follow keeps a name's last addresses while its lookups fail.
func (w *nameWatch) follow(ctx context.Context, index int, name string) {
	host, port, malformed := net.SplitHostPort(name)
	for known := []string(nil); ctx.Err() == nil; {
		lookup, cancel := context.WithTimeout(ctx, lookupTimeout)
		hosts, err := net.DefaultResolver.LookupHost(lookup, host)
		cancel()
		slices.Sort(hosts)
		if err = errors.Join(malformed, err); err != nil && known == nil {
			w.conn.ReportError(err)
		} else if err == nil && !slices.Equal(hosts, known) {
			known = hosts
			w.update(index, hosts, port)
		}
		select {
		case <-time.After(lookupInterval):
		case <-ctx.Done():
		}
	}
}

func (w *nameWatch) update(index int, hosts []string, port string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.found[index] = nil
	for _, host := range hosts {
		w.found[index] = append(w.found[index], resolver.Endpoint{Addresses: []resolver.Address{{Addr: net.JoinHostPort(host, port)}}})
	}
	_ = w.conn.UpdateState(resolver.State{Endpoints: slices.Concat(w.found...)}) // Only an empty list is refused.
}
