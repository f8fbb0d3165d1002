package outbound

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"
)

// ErrPrivate means that a host has no address which the guard lets through.
var ErrPrivate = errors.New("its address is not public, and the operator has not opened it to this tenant")

var (
	// globalUnicast holds every public IPv6 address. Outside it lie loopback, link-local,
	// unique local, multicast, and the forms that carry an IPv4 address, NAT64 among them.
	globalUnicast = netip.MustParsePrefix("2000::/3")
	nat64         = netip.MustParsePrefix("64:ff9b::/96")

	reserved = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),        // this network
		netip.MustParsePrefix("10.0.0.0/8"),       // private
		netip.MustParsePrefix("100.64.0.0/10"),    // carrier-grade NAT
		netip.MustParsePrefix("127.0.0.0/8"),      // loopback
		netip.MustParsePrefix("168.63.129.16/32"), // Azure's platform services
		netip.MustParsePrefix("169.254.0.0/16"),   // link-local
		netip.MustParsePrefix("172.16.0.0/12"),    // private
		netip.MustParsePrefix("192.0.0.0/24"),     // protocol assignments
		netip.MustParsePrefix("192.0.2.0/24"),     // documentation
		netip.MustParsePrefix("192.88.99.0/24"),   // 6to4 relays
		netip.MustParsePrefix("192.168.0.0/16"),   // private
		netip.MustParsePrefix("198.18.0.0/15"),    // benchmarking
		netip.MustParsePrefix("198.51.100.0/24"),  // documentation
		netip.MustParsePrefix("203.0.113.0/24"),   // documentation
		netip.MustParsePrefix("224.0.0.0/3"),      // multicast, reserved and broadcast
		netip.MustParsePrefix("2001::/23"),        // protocol assignments, Teredo among them
		netip.MustParsePrefix("2001:db8::/32"),    // documentation
		netip.MustParsePrefix("2002::/16"),        // 6to4
		netip.MustParsePrefix("3fff::/20"),        // documentation
	}
)

// isPublic judges a NAT64 address by the IPv4 address in it, since on a network with only
// IPv6 that is how public IPv4 hosts are reached.
func isPublic(addr netip.Addr) bool {
	if nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	return (addr.Is4() || globalUnicast.Contains(addr)) && !within(reserved, addr)
}

func within(prefixes []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// A Resolver finds a name's addresses. *net.Resolver is one.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// A guard holds the private destinations that are open. A listed name may have any address.
type guard struct {
	hosts    Hosts
	networks []netip.Prefix
}

// CheckPrivate says what is wrong with a list that is meant for Route.Guarded.
func CheckPrivate(private []string) error {
	_, err := guard{}.opening(private)
	return err
}

func (g guard) opening(private []string) (*guard, error) {
	g.hosts.patterns, g.networks = slices.Clip(g.hosts.patterns), slices.Clip(g.networks)
	for _, entry := range private {
		if err := g.add(entry); err != nil {
			return nil, fmt.Errorf("private host %q: %w", entry, err)
		}
	}
	return &g, nil
}

func (g *guard) add(entry string) error {
	if strings.Contains(entry, "/") {
		network, err := netip.ParsePrefix(entry)
		if err != nil || network.Addr().Is4In6() {
			return errors.New("a range is written like 10.0.0.0/8 or fd00::/8, and a host with no scheme or path")
		}
		g.networks = append(g.networks, network)
		return nil
	}
	if addr, err := netip.ParseAddr(entry); err == nil && addr.Is6() {
		entry = "[" + entry + "]"
	}
	p, err := parsePattern(entry)
	if err != nil {
		return err
	}
	if p.any {
		return errors.New("name hosts or ranges; to open every address, give 0.0.0.0/0 and ::/0")
	}
	if _, err := netip.ParseAddr(p.Host); err != nil && strings.Trim(p.Host, "0123456789.") == "" {
		return errors.New("an IPv4 address is four numbers from 0 to 255")
	}
	g.hosts.patterns = append(g.hosts.patterns, p)
	return nil
}

// passes judges one of a target's addresses.
func (g *guard) passes(t Target, addr netip.Addr) bool {
	return isPublic(addr) || g.hosts.Has(t) || within(g.networks, addr) || g.hosts.Has(Target{addr.String(), t.Port})
}

// looksPublic reports whether a name lies under one of the Internet's top-level domains. That rules out the names
// of a company's or a cluster's own zones, and the spellings of an address that only some resolvers know, such as 0x7f.1.
func looksPublic(name string) bool {
	dot := strings.LastIndexByte(name, '.')
	if dot < 0 {
		return false
	}
	_, delegated := publicsuffix.PublicSuffix("_" + name[dot:])
	return delegated
}
