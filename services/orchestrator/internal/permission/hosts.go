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

// CommonHosts returns patterns for what two lists both let through, up to as many as Permissions may have.
func CommonHosts(a, b []string) (common []string) {
	const maxHosts = 256
	for _, lists := range [][2][]string{{a, b}, {b, a}} {
		for _, text := range lists[0] {
			narrow := parseHost(text)
			for _, other := range lists[1] {
				switch wide := parseHost(other); {
				case !wide.coversName(narrow):
				case wide.port == "" || wide.port == narrow.port:
					common = append(common, text)
				case narrow.port == "":
					common = append(common, text+":"+wide.port)
				}
			}
		}
	}
	slices.Sort(common)
	common = slices.Compact(common)
	return common[:min(len(common), maxHosts)]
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
	return (p.port == "" || p.port == other.port) && p.coversName(other)
}

func (p hostPattern) coversName(other hostPattern) bool {
	switch p.name {
	case "*":
		return true
	case other.name:
		return (p.itself || !other.itself) && (p.subdomains || !other.subdomains)
	}
	if !p.subdomains || !strings.HasSuffix(other.name, "."+p.name) {
		return false
	}
	_, notAddress := netip.ParseAddr(other.name) // An address is no subdomain, however its end is spelt.
	return notAddress != nil
}
