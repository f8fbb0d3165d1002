package egress

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// maxHostBytes is the length of the longest name in the DNS.
const maxHostBytes = 253

// A target is where a request wants to go. Its host is in canonical form.
type target struct {
	host string
	port uint16
}

func (t target) String() string { return net.JoinHostPort(t.host, strconv.Itoa(int(t.port))) }

// hostPattern returns the pattern that allows this host, on any port.
func (t target) hostPattern() string { return strings.TrimSuffix(net.JoinHostPort(t.host, ""), ":") }

// parseTarget reads "host", "host:port" or "[address]:port". With no port it takes fallback.
func parseTarget(authority string, fallback uint16) (target, error) {
	t := target{host: authority, port: fallback}
	if colon := strings.LastIndexByte(authority, ':'); colon > strings.LastIndexByte(authority, ']') {
		port, err := strconv.ParseUint(authority[colon+1:], 10, 16)
		if err != nil || port == 0 {
			return t, errors.New("the port must be from 1 to 65535, and an IPv6 address must be in brackets")
		}
		t.host, t.port = authority[:colon], uint16(port)
	}
	var err error
	t.host, err = canonicalHost(t.host)
	return t, err
}

// canonicalHost gives each host one spelling: lower case, no trailing dot, no brackets.
func canonicalHost(host string) (string, error) {
	if inner, ok := strings.CutPrefix(host, "["); ok {
		addr, err := netip.ParseAddr(strings.TrimSuffix(inner, "]"))
		if err != nil || addr.Zone() != "" || !strings.HasSuffix(inner, "]") {
			return "", errors.New("brackets must hold an IPv6 address, with no zone")
		}
		return addr.Unmap().String(), nil
	}
	host = strings.TrimSuffix(host, ".")
	if len(host) > maxHostBytes || strings.ContainsFunc(host, notInName) || slices.Contains(strings.Split(host, "."), "") {
		return "", errors.New(`a host is an IP address, or a name of ASCII letters, digits, "-" and "_" between dots`)
	}
	return strings.ToLower(host), nil
}

func notInName(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_' && r != '.'
}

// An AllowList is a set of host patterns. The zero value allows nothing.
type AllowList struct {
	patterns []pattern
}

type pattern struct {
	// A port of zero is any port.
	target
	any, itself, subdomains bool
}

// ParseAllowList reads patterns: "example.com", "*.example.com" (its subdomains),
// "**.example.com" (both), an IP address, or "*". Each may end in ":port"; without
// one it allows every port. Case and a trailing dot do not matter.
func ParseAllowList(patterns []string) (AllowList, error) {
	var list AllowList
	for _, text := range patterns {
		p, err := parsePattern(text)
		if err != nil {
			return AllowList{}, fmt.Errorf("allowed host %q: %w", text, err)
		}
		list.patterns = append(list.patterns, p)
	}
	return list, nil
}

func parsePattern(text string) (pattern, error) {
	var p pattern
	switch {
	case text == "*" || strings.HasPrefix(text, "*:"):
		p.any, text = true, "any"+text[1:]
	case strings.HasPrefix(text, "**."):
		p.itself, p.subdomains, text = true, true, text[3:]
	case strings.HasPrefix(text, "*."):
		p.subdomains, text = true, text[2:]
	default:
		p.itself = true
	}
	var err error
	p.target, err = parseTarget(text, 0)
	return p, err
}

func (l AllowList) allows(t target) bool {
	return slices.ContainsFunc(l.patterns, func(p pattern) bool { return p.matches(t) })
}

func (p pattern) matches(t target) bool {
	switch {
	case p.port != 0 && p.port != t.port:
		return false
	case p.any, p.itself && t.host == p.host:
		return true
	case !p.subdomains || !strings.HasSuffix(t.host, "."+p.host):
		return false
	}
	_, err := netip.ParseAddr(t.host)
	return err != nil // An address is nobody's subdomain.
}
