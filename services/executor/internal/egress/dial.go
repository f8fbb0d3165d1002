package egress

import (
	"context"
	"net"
	"net/netip"
	"time"
)

const (
	// dialTimeout covers resolving a name and connecting to it.
	dialTimeout = 30 * time.Second
	// dialStagger is how long an address has to answer before the next is tried beside it.
	dialStagger = 250 * time.Millisecond
)

// dial connects to an address that the guard has passed, and never to a name, which could
// resolve differently a second time.
func (g *Guard) dial(ctx context.Context, t target) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	addresses, err := g.addresses(ctx, t)
	if err != nil {
		return nil, err
	}
	return dialFirst(ctx, addresses)
}

// dialFirst returns the first connection that succeeds, so that a silent address or a
// broken IPv6 route costs little time.
func dialFirst(ctx context.Context, addresses []netip.AddrPort) (net.Conn, error) {
	var dialer net.Dialer
	if len(addresses) == 1 {
		return dialer.DialContext(ctx, "tcp", addresses[0].String())
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	failed, rest := make(chan struct{}), make(chan net.Conn, 1)
	go func() {
		defer close(rest)
		select {
		case <-failed:
		case <-time.After(dialStagger):
		case <-ctx.Done():
			return
		}
		if conn, err := dialFirst(ctx, addresses[1:]); err == nil {
			rest <- conn
			cancel()
		}
	}()
	conn, err := dialFirst(ctx, addresses[:1])
	if err != nil {
		close(failed)
		if conn, ok := <-rest; ok {
			return conn, nil
		}
		return nil, err
	}
	cancel()
	if spare, ok := <-rest; ok {
		spare.Close()
	}
	return conn, nil
}
