package cluster

import (
	"net/http"
	"strings"

	"google.golang.org/grpc"

	"github.com/spindle/spindle/frontends/codex"
	"github.com/spindle/spindle/frontends/console"
)

// frontends shares "/" out: a browser gets the console, and anything else the Codex gateway.
func (s Settings) frontends(api grpc.ClientConnInterface) http.Handler {
	gateway := codex.NewHandler(api, s.Logger)
	secret := s.ServiceToken
	if s.alone { // Its token is new at each start, which would sign everybody out.
		secret = s.EncryptionKey
	}
	pages := console.NewHandler(console.Config{API: api, Secret: secret, Provider: s.SignIn, Transport: s.Outbound.Transport(), Logger: s.Logger})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != "/":
			pages.ServeHTTP(w, r)
		case strings.Contains(r.Header.Get("Accept"), "text/html") && r.Header.Get("Upgrade") == "":
			http.Redirect(w, r, console.Home, http.StatusSeeOther)
		default:
			gateway.ServeHTTP(w, r)
		}
	})
}
