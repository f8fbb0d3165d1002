// Package mcplogin signs a person in to an MCP server, by OAuth's authorization code with PKCE and a redirect to loopback (RFC 8252).
// It runs on that person's machine.
package mcplogin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"golang.org/x/oauth2"

	"github.com/spindle/spindle/internal/mcpserver"
	"github.com/spindle/spindle/internal/mcpserver/issuer"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	requestTimeout = 30 * time.Second
	// patience is for the person.
	patience     = 10 * time.Minute
	callbackPath = "/callback"
)

// A Login is one sign-in to one server.
type Login struct {
	Name   string
	Server *spindlev1.McpServer
	// Port is the redirect's. Zero is any that is free.
	Port uint16
	// Show is given the address that the person is to open.
	Show func(address string)
}

// Run returns the request that stores the refresh token, as the secret that the server's definition names.
func (l Login) Run(ctx context.Context) (*spindlev1.PutSecretRequest, error) {
	oauth := mcpserver.Oauth(l.Name, l.Server)
	switch {
	case l.Server.GetUrl() == "" || oauth.GetClientId() == "":
		return nil, errors.New("it needs a url and an oauth.client_id, and no bearer_token_env_var")
	case oauth.GetClientSecretEnvVar() != "":
		return nil, errors.New("its client has a secret, which only the executor can read: get its refresh token from the issuer")
	}
	client := &http.Client{Timeout: requestTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	endpoint, authority, err := l.discover(ctx, client)
	if err != nil {
		return nil, err
	}
	config := &oauth2.Config{ClientID: oauth.GetClientId(), Scopes: l.Server.GetScopes(), Endpoint: endpoint}
	verifier, resource := oauth2.GenerateVerifier(), oauth2.SetAuthURLParam("resource", cmp.Or(l.Server.GetOauthResource(), l.Server.GetUrl()))
	code, err := l.awaitCode(ctx, config, authority, oauth2.S256ChallengeOption(verifier), resource)
	if err != nil {
		return nil, err
	}
	token, err := config.Exchange(context.WithValue(ctx, oauth2.HTTPClient, client), code, oauth2.VerifierOption(verifier), resource)
	if refusal, is := errors.AsType[*oauth2.RetrieveError](err); is { // Its body may hold anything.
		return nil, fmt.Errorf("the issuer answered %d %.64q", refusal.Response.StatusCode, refusal.ErrorCode)
	} else if err != nil {
		return nil, err
	} else if token.RefreshToken == "" {
		return nil, errors.New("the issuer gave no refresh token: it may want offline_access among the server's scopes")
	}
	use, err := useAt(endpoint.TokenURL, l.Server.GetUrl())
	return &spindlev1.PutSecretRequest{Name: oauth.GetRefreshTokenEnvVar(), Value: token.RefreshToken, Use: use}, err
}

// discover refuses a token endpoint that the executor would not find.
func (l Login) discover(ctx context.Context, client *http.Client) (_ oauth2.Endpoint, authority string, _ error) {
	server, err := url.Parse(l.Server.GetUrl())
	if err != nil {
		return oauth2.Endpoint{}, "", err
	}
	authority = issuer.Of(ctx, client, server)
	about, err := auth.GetAuthServerMetadata(ctx, authority, client)
	if about == nil {
		return oauth2.Endpoint{}, "", fmt.Errorf("%.256q does not say where to sign in: %w", authority, cmp.Or(err, errors.New("it has no metadata")))
	}
	isAway := func(address string) bool {
		parsed, err := url.Parse(address)
		return err != nil || parsed.Scheme != server.Scheme || parsed.Host != server.Host
	}
	given := l.Server.GetOauth().GetTokenUrl()
	if given == "" && (isAway(authority) || isAway(about.TokenEndpoint)) {
		return oauth2.Endpoint{}, "", fmt.Errorf("its issuer is at another origin: if you trust that, set oauth.token_url = %.256q", about.TokenEndpoint)
	}
	return oauth2.Endpoint{AuthURL: about.AuthorizationEndpoint, TokenURL: cmp.Or(given, about.TokenEndpoint), AuthStyle: oauth2.AuthStyleInParams}, about.Issuer, nil
}

// awaitCode gives the configuration its redirect, and waits for the browser to come to that.
func (l Login) awaitCode(ctx context.Context, config *oauth2.Config, authority string, options ...oauth2.AuthCodeOption) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(int(l.Port))))
	if err != nil {
		return "", err
	}
	state, answers := rand.Text(), make(chan url.Values, 1)
	callback := &http.Server{ReadHeaderTimeout: requestTimeout, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != callbackPath || r.URL.Query().Get("state") != state {
			http.NotFound(w, r)
			return
		}
		_, _ = io.WriteString(w, "You can close this page, and go back to the terminal.\n") // The code is what matters.
		select {
		case answers <- r.URL.Query():
		default:
		}
	})}
	go func() { _ = callback.Serve(listener) }() // Shutdown ends it.
	defer func() {
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, _ = callback.Shutdown(brief), callback.Close()
	}()
	config.RedirectURL = "http://" + listener.Addr().String() + callbackPath
	l.Show(config.AuthCodeURL(state, options...))
	select {
	case answer := <-answers:
		if answer.Has("iss") && answer.Get("iss") != authority { // RFC 9207.
			return "", fmt.Errorf("the answer is from %.256q, and not from the server's issuer", answer.Get("iss"))
		} else if answer.Get("code") == "" {
			return "", fmt.Errorf("the issuer refused: %.64q", answer.Get("error"))
		}
		return answer.Get("code"), nil
	case <-time.After(patience):
		return "", fmt.Errorf("nobody signed in within %s", patience)
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// useAt lets a secret be traded at an endpoint, for tokens that go to a server.
func useAt(tokenURL, server string) (*spindlev1.SecretUse, error) {
	hosts := &spindlev1.HostCredential{OauthTokenUrl: tokenURL}
	for _, address := range []string{tokenURL, server} {
		parsed, err := url.Parse(address)
		if err != nil {
			return nil, err
		}
		hosts.Hosts, hosts.PlainHttp = slices.Compact(append(hosts.Hosts, parsed.Host)), hosts.GetPlainHttp() || parsed.Scheme == "http"
	}
	return &spindlev1.SecretUse{Kind: &spindlev1.SecretUse_Hosts{Hosts: hosts}}, nil
}
