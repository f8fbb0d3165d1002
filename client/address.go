package client

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
)

// parseAddresses returns a gRPC target, and the options that reach it.
func (c *Client) parseAddresses(list string) (string, []grpc.DialOption, error) {
	var servers resolver.State
	var transport credentials.TransportCredentials
	for address := range strings.SplitSeq(list, ",") {
		target, own, err := parseAddress(strings.TrimSpace(address), c.tls)
		if err != nil {
			return "", nil, err
		}
		if transport != nil && transport.Info().SecurityProtocol != own.Info().SecurityProtocol {
			return "", nil, errors.New("either all of the server's addresses must be https://, or none")
		}
		transport, servers.Addresses = own, append(servers.Addresses, resolver.Address{Addr: target, ServerName: target})
	}
	names := manual.NewBuilderWithScheme("spindle")
	names.InitialState(servers)
	return "spindle:///" + servers.Addresses[0].Addr, []grpc.DialOption{grpc.WithTransportCredentials(counting{transport, &c.sent}), grpc.WithResolvers(names)}, nil
}

func parseAddress(address string, trust *tls.Config) (target string, transport credentials.TransportCredentials, err error) {
	// The address is not quoted, since a mistaken one may hold a password.
	malformed := errors.New("the server's address must be HOST:PORT, http://HOST[:PORT] or https://HOST[:PORT]")
	if !strings.Contains(address, "://") {
		address = "//" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || strings.Trim(u.Path, "/") != "" {
		return "", nil, malformed
	}
	port, transport := u.Port(), insecure.NewCredentials()
	switch u.Scheme {
	case "":
	case "http":
		port = cmp.Or(port, "80")
	case "https":
		port, transport = cmp.Or(port, "443"), credentials.NewTLS(trust)
	default:
		return "", nil, malformed
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return "", nil, malformed
	}
	if target = net.JoinHostPort(u.Hostname(), port); u.Scheme == "" && !isLoopback(u.Hostname()) {
		return "", nil, fmt.Errorf("the key would go to %s unencrypted: write https://%[1]s or, on a network that you trust, http://%[1]s", target)
	}
	return target, transport, nil
}

// isLoopback goes by the name alone, since what another name resolves to can change.
func isLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
