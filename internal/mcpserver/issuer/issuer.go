// Package issuer finds who issues an MCP server's OAuth tokens.
package issuer

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// Of asks a server for its issuer (RFC 9728). One that has no such metadata is its own.
func Of(ctx context.Context, client *http.Client, server *url.URL) string {
	origin := server.Scheme + "://" + server.Host
	for _, resource := range []string{server.String(), origin} {
		about, err := oauthex.GetProtectedResourceMetadata(ctx, origin+"/.well-known/oauth-protected-resource"+strings.TrimPrefix(resource, origin), resource, client)
		if err == nil && len(about.AuthorizationServers) > 0 {
			return about.AuthorizationServers[0]
		}
	}
	return origin
}
