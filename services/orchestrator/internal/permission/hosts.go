package permission

import (
	"net/netip"
	"slices"
	"strings"
)

// HostsCover reports whether each of some patterns lets through no more than one of the bound's does.
func HostsCover(bound, patterns []string) bool {
	return all(patterns, func(pattern string) bool {
		return slices.ContainsFunc(bound, func(wide string) bool { return parseHost(wide).covers(parseHost(pattern)) })
	})
}

// CommonHosts returns the patterns of each list that the other covers.
func CommonHosts(a, b []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))), func(pattern string) bool {
		return !HostsCover(a, []string{pattern}) || !HostsCover(b, []string{pattern})
	})
}

// A hostPattern is an entry of Permissions.allowed_hosts.
type hostPattern struct {
	// name is "*" for any host, and port is empty for any port.
	name, port         string
	itself, subdomains bool
}

func parseHost(text string) hostPattern {
	p := hostPattern{name: strings.ToLower(text), itself: true}
	if colon := strings.LastIndexByte(p.name, ':'); colon > strings.LastIndexByte(p.name, ']') {
		p.name, p.port = p.name[:colon], p.name[colon+1:]
	}
	if name, both := strings.CutPrefix(p.name, "**."); both {
		p.name, p.subdomains = name, true
	} else if name, below := strings.CutPrefix(p.name, "*."); below {
		p.name, p.itself, p.subdomains = name, false, true
	}
	p.name = strings.TrimSuffix(p.name, ".")
	return p
}

func (p hostPattern) covers(other hostPattern) bool {
	switch {
	case p.port != "" && p.port != other.port:
		return false
	case p.name == "*":
		return true
	case p.name == other.name:
		return (p.itself || !other.itself) && (p.subdomains || !other.subdomains)
	}
	// An address is no subdomain, however its end is spelt.
	_, notAddress := netip.ParseAddr(other.name)
	return p.subdomains && notAddress != nil && strings.HasSuffix(other.name, "."+p.name)
}
