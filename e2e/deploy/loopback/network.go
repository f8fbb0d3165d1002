// Package loopback lays a cluster out on one machine, for tests: each host has an address of its own within 127.0.0.0/8.
package loopback

import (
	"crypto/rand"
	"net/netip"
)

// A Network hands out addresses that no other test is likely to have. Connections come from
// 127.0.0.1, so none takes the port of a host that is down.
type Network struct{ last netip.Addr }

// NewNetwork returns one with room for 254 hosts.
func NewNetwork() *Network {
	address := [4]byte{127}
	_, _ = rand.Read(address[1:3]) // It never fails.
	address[1] = 1 + address[1]%254
	return &Network{netip.AddrFrom4(address)}
}

// Host returns a new address.
func (n *Network) Host() string {
	n.last = n.last.Next()
	return n.last.String()
}
