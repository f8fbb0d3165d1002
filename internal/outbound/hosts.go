package outbound

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/publicsuffix"
)

// maxHostBytes is the length of the longest name in the DNS.
const maxHostBytes = 253

var defaultPorts = map[string]uint16{"http": 80, "https": 443}

// A Target is where a request wants to go. Its host is in canonical form.
type Target struct {
	Host string
	Port uint16
}

func (t Target) String() string { return net.JoinHostPort(t.Host, strconv.Itoa(int(t.Port))) }

// HostPattern returns the pattern that allows this host, on any port.
func (t Target) HostPattern() string { return strings.TrimSuffix(net.JoinHostPort(t.Host, ""), ":") }

// ParseTarget reads "host", "host:port" or "[address]:port". With no port it takes fallback.
func ParseTarget(authority string, fallback uint16) (Target, error) {
	t := Target{Host: authority, Port: fallback}
	if colon := strings.LastIndexByte(authority, ':'); colon > strings.LastIndexByte(authority, ']') {
		port, err := strconv.ParseUint(authority[colon+1:], 10, 16)
		if err != nil || port == 0 {
			return t, errors.New("the port must be from 1 to 65535, and an IPv6 address must be in brackets")
		}
		t.Host, t.Port = authority[:colon], uint16(port)
	}
	var err error
	t.Host, err = canonicalHost(t.Host)
	return t, err
}

// TargetOf returns where an http or https URL leads.
func TargetOf(address *url.URL) (Target, error) {
	port, known := defaultPorts[address.Scheme]
	if !known {
		return Target{}, errors.New("a URL must start with http:// or https://")
	}
	return ParseTarget(address.Host, port)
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

// Hosts is a set of host patterns. The zero value is empty.
type Hosts struct {
	patterns []pattern
}

type pattern struct {
	// A port of zero is any port.
	Target
	any, itself, subdomains bool
}

// ParseHosts reads patterns: "example.com", "*.example.com" (its subdomains),
// "**.example.com" (both), an IP address, or "*". Each may end in ":port"; without
// one it allows every port. Case and a trailing dot do not matter.
func ParseHosts(patterns []string) (Hosts, error) {
	var list Hosts
	for _, text := range patterns {
		p, err := parsePattern(text)
		if err != nil {
			return Hosts{}, fmt.Errorf("host %q: %w", text, err)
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
	p.Target, err = ParseTarget(text, 0)
	return p, err
}

// Has reports whether any pattern matches.
func (l Hosts) Has(t Target) bool {
	return slices.ContainsFunc(l.patterns, func(p pattern) bool { return p.matches(t) })
}

func (p pattern) matches(t Target) bool {
	switch {
	case p.Port != 0 && p.Port != t.Port:
		return false
	case p.any, p.itself && t.Host == p.Host:
		return true
	case !p.subdomains || !strings.HasSuffix(t.Host, "."+p.Host):
		return false
	}
	_, err := netip.ParseAddr(t.Host)
	return err != nil // An address is nobody's subdomain.
}

// HasOnWeb is Has, except that a pattern with no port means ports 80 and 443, and that a wildcard
// stops at a public suffix below it: "*.amazonaws.com" does not have a stranger's bucket.
func (l Hosts) HasOnWeb(t Target) bool {
	usual := t.Port == defaultPorts["http"] || t.Port == defaultPorts["https"]
	return slices.ContainsFunc(l.patterns, func(p pattern) bool {
		suffix, _ := publicsuffix.PublicSuffix(t.Host)
		return (usual || p.Port != 0) && p.matches(t) && (t.Host == p.Host || len(suffix) < len(p.Host))
	})
}

// SpansOwners reports whether a pattern covers names that anyone can register, as "*" and "*.github.io" do.
func (l Hosts) SpansOwners() bool {
	return slices.ContainsFunc(l.patterns, func(p pattern) bool {
		suffix, _ := publicsuffix.PublicSuffix("_." + p.Host)
		return p.any || p.subdomains && strings.TrimPrefix(suffix, "_.") == p.Host
	})
}
