package outbound

import (
	"context"
	"fmt"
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

// dialDirect connects to an address that the guard has passed, and never to a name, which could
// resolve differently a second time.
func (r *Route) dialDirect(ctx context.Context, t Target) (net.Conn, error) {
	if r.guard == nil {
		return new(net.Dialer).DialContext(ctx, "tcp", t.String())
	}
	addresses, err := r.addresses(ctx, t)
	if err != nil {
		return nil, err
	}
	return dialFirst(ctx, addresses)
}

// addresses resolves a target once, and returns those of its addresses that may be dialled.
func (r *Route) addresses(ctx context.Context, t Target) ([]netip.AddrPort, error) {
	found, err := r.resolve(ctx, t.Host)
	if err != nil {
		return nil, err
	}
	var passed []netip.AddrPort
	for _, addr := range found {
		if r.guard.passes(t, addr) {
			passed = append(passed, netip.AddrPortFrom(addr, t.Port))
		}
	}
	if len(passed) == 0 {
		return nil, refusal(t)
	}
	return passed, nil
}

func refusal(t Target) error {
	return fmt.Errorf("%s is refused: %w: an operator can add %s to its private_hosts", t, ErrPrivate, t.HostPattern())
}

func (r *Route) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr.Unmap().WithZone("")}, nil
	}
	found, err := r.resolver.LookupNetIP(ctx, "ip", host)
	for i, addr := range found {
		found[i] = addr.Unmap().WithZone("")
	}
	return found, err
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
