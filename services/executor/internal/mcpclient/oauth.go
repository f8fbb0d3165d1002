package mcpclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/modelcontextprotocol/go-sdk/auth"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/semaphore"

	"github.com/spindle/spindle/internal/mcpserver/issuer"
	"github.com/spindle/spindle/internal/secret"
)

const (
	maxKeptTokens = 4096
	grantTimeout  = 30 * time.Second
	// rotationGrace is how long a token outlasts a change of its refresh token. Each executor's
	// refresh may replace that, and they would otherwise take turns at spoiling each other's.
	rotationGrace = time.Minute
)

// Tokens keeps the access tokens of all an executor's threads, so that those with the same grant share one.
type Tokens struct {
	byGrant *lru.Cache[grantKey, *keptToken]
}

// NewTokens returns an empty store.
func NewTokens() *Tokens {
	cache, _ := lru.New[grantKey, *keptToken](maxKeptTokens) // Its size is positive.
	return &Tokens{cache}
}

type grantKey struct {
	tenant any
	// terms has all else that a token depends on, but the values of secrets.
	terms string
}

type keptToken struct {
	// turn is held by whoever reads or renews the rest.
	turn     *semaphore.Weighted
	token    *oauth2.Token
	obtained time.Time
	from     grant
}

// An accessToken is one that a request carries. The zero value is none.
type accessToken struct {
	value string
	kept  *keptToken
}

// discard has the next request get another.
func (t accessToken) discard() {
	if t.kept != nil && t.kept.turn.TryAcquire(1) { // Otherwise it is being renewed, or the next refusal does it.
		defer t.kept.turn.Release(1)
		if t.kept.token != nil && t.kept.token.AccessToken == t.value {
			t.kept.token = nil
		}
	}
}

// A grant is what is traded for a token. Either secret may be nil.
type grant struct {
	client, refresh           *secret.Secret
	clientValue, refreshValue string
}

func (c credentials) grant(ctx context.Context) (g grant, err error) {
	if name := c.definition.GetOauth().GetClientSecretEnvVar(); name != "" {
		g.client, g.clientValue, err = c.findTradable(ctx, name)
	}
	if name := c.definition.GetOauth().GetRefreshTokenEnvVar(); name != "" && err == nil {
		g.refresh, g.refreshValue, err = c.findTradable(ctx, name)
	}
	return g, err
}

// findTradable returns a secret only if its owner has meant it for OAuth, which puts it in a body and may replace it.
func (c credentials) findTradable(ctx context.Context, name string) (_ *secret.Secret, value string, _ error) {
	found, value, err := c.find(ctx, name, authorization)
	if err == nil && found.TokenURL() == "" {
		return nil, "", fmt.Errorf("the secret %s is not for OAuth: store it again with --oauth-token-url", name)
	}
	return found, value, err
}

func (g grant) secrets() secret.Set {
	return secret.Set{g.client, g.refresh}.Where(func(s *secret.Secret) bool { return s != nil })
}

func (g grant) owners() (owners []string) {
	for _, s := range g.secrets() {
		owners = append(owners, s.GetThreadId()+"/"+s.GetName())
	}
	return owners
}

// checkEndpoint fails unless each secret names this very URL.
func (g grant) checkEndpoint(endpoint *url.URL) error {
	for _, s := range g.secrets() {
		if own, err := url.Parse(s.TokenURL()); err != nil || own.String() != endpoint.String() {
			return fmt.Errorf("the secret %s is for the token URL %s, and not %.256q", s.GetName(), s.TokenURL(), endpoint)
		}
	}
	return nil
}

func (k *keptToken) servesFor(g grant) bool {
	return k.token.Valid() && k.from.clientValue == g.clientValue && (k.from.refreshValue == g.refreshValue || time.Since(k.obtained) < rotationGrace)
}

func (c credentials) accessToken(ctx context.Context, client *http.Client) (accessToken, error) {
	g, err := c.grant(ctx)
	if err != nil {
		return accessToken{}, err
	}
	oauth := c.definition.GetOauth()
	terms := fmt.Sprintf("%q %q %q", g.owners(), c.definition.GetScopes(), []string{c.definition.GetUrl(), c.definition.GetOauthResource(), oauth.GetClientId(), oauth.GetTokenUrl()})
	kept := &keptToken{turn: semaphore.NewWeighted(1)}
	if earlier, found, _ := c.place.Tokens.byGrant.PeekOrAdd(grantKey{c.place.Vault, terms}, kept); found {
		kept = earlier
	}
	if err := kept.turn.Acquire(ctx, 1); err != nil {
		return accessToken{}, err
	}
	defer kept.turn.Release(1)
	if !kept.servesFor(g) {
		// A refresh token that the issuer has replaced must be stored, whoever has stopped waiting. Nor is this a part of the caller's request.
		apart, cancel := context.WithTimeout(context.Background(), grantTimeout)
		defer cancel()
		if err := c.renew(apart, client, kept); err != nil {
			return accessToken{}, fmt.Errorf("cannot get an OAuth token: %w", err)
		}
	}
	return accessToken{kept.token.AccessToken, kept}, nil
}

func (c credentials) renew(ctx context.Context, client *http.Client, kept *keptToken) error {
	endpoint, err := c.tokenEndpoint(ctx, client)
	if err != nil {
		return err
	}
	atIssuer, err := c.at(endpoint)
	if err != nil {
		return err
	}
	c.place.Vault.Check(ctx) // Another executor may have just replaced the refresh token.
	g, err := atIssuer.grant(ctx)
	if err = cmp.Or(err, g.checkEndpoint(endpoint)); err != nil {
		return err
	}
	config := clientcredentials.Config{
		ClientID: c.definition.GetOauth().GetClientId(), ClientSecret: g.clientValue, TokenURL: endpoint.String(), Scopes: c.definition.GetScopes(),
		EndpointParams: url.Values{"resource": {cmp.Or(c.definition.GetOauthResource(), c.definition.GetUrl())}},
	}
	if g.client == nil {
		config.AuthStyle = oauth2.AuthStyleInParams
	}
	if g.refresh != nil {
		config.EndpointParams.Set("grant_type", "refresh_token")
		config.EndpointParams.Set("refresh_token", g.refreshValue)
	}
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // Its body may hold anything.
		return fmt.Errorf("the issuer answered %d %.64q", refusal.Response.StatusCode, refusal.ErrorCode)
	} else if err != nil {
		return withoutTransport(err)
	}
	if g.refresh != nil && token.RefreshToken != g.refreshValue {
		if err := c.place.Vault.Replace(ctx, g.refresh, token.RefreshToken); err != nil {
			return fmt.Errorf("the issuer's new refresh token cannot be stored: %w", err)
		}
		g.refreshValue = token.RefreshToken
	}
	kept.token, kept.obtained, kept.from = token, time.Now(), g
	return nil
}

// tokenEndpoint asks the server for its issuer (RFC 9728), and that for its endpoints (RFC 8414).
// It stays at the server's origin, since requirements have been checked only against the addresses in the definition.
func (c credentials) tokenEndpoint(ctx context.Context, client *http.Client) (*url.URL, error) {
	if given := c.definition.GetOauth().GetTokenUrl(); given != "" {
		return url.Parse(given)
	}
	server, err := url.Parse(c.definition.GetUrl())
	if err != nil {
		return nil, err
	}
	authority := issuer.Of(ctx, client, server)
	if _, err := c.atHome(authority); err != nil {
		return nil, err
	}
	about, err := auth.GetAuthServerMetadata(ctx, authority, client)
	if about == nil {
		return nil, fmt.Errorf("%s does not say where its tokens come from, so set oauth.token_url: %w", authority, cmp.Or(err, errors.New("it has no metadata")))
	}
	return c.atHome(about.TokenEndpoint)
}

// atHome parses an address from a server's metadata, which must be at that server's origin.
func (c credentials) atHome(discovered string) (*url.URL, error) {
	address, err := url.Parse(discovered)
	if err != nil || !c.isAt(address) {
		return nil, fmt.Errorf("its metadata leads to %.256q, at another origin, so set oauth.token_url", discovered)
	}
	return address, nil
}
