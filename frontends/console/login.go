package console

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/frontends/console/internal/jar"
)

const (
	callbackPath    = signInPath + "/callback"
	attemptLifetime = 10 * time.Minute
	providerTimeout = 10 * time.Second
)

// A Provider is an OpenID Connect provider that knows the console as a client. The console only fetches a
// person's ID token: it is the API that checks it, by an issuer whose audiences have the client's id.
type Provider struct {
	Issuer, ClientID string
	// ClientSecret is empty for a public client.
	ClientSecret string
	// Scopes are asked for beside "openid".
	Scopes []string
}

// Check refuses a provider that nobody could sign in with, or not safely. The zero value is none, and passes.
func (p Provider) Check() error {
	if (p.Issuer == "") != (p.ClientID == "") {
		return errors.New("an issuer and a client's id are needed together")
	}
	u, err := url.Parse(p.Issuer)
	if p.Issuer == "" || err == nil && (u.Scheme == "https" && u.Host != "" || u.Scheme == "http" && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())) {
		return nil
	}
	return errors.New("the issuer must be an https:// URL, or http:// on loopback")
}

// A login is the authorization code flow, with PKCE.
type login struct {
	Provider
	client   *http.Client
	attempts *jar.Jar[attempt]
	// endpoint is kept once it is known, so that strangers cannot have it fetched again and again.
	endpoint atomic.Pointer[oauth2.Endpoint]
	// renewals has each recent one, by the key that it replaces.
	renewals sync.Map
}

// An attempt is what a browser keeps while it is away at the provider.
type attempt struct{ State, Verifier, Origin, Tenant, Next string }

func newLogin(config Config) *login {
	if config.Provider.Issuer == "" {
		return nil
	}
	return &login{
		Provider: config.Provider, client: &http.Client{Transport: config.Transport, Timeout: providerTimeout},
		attempts: jar.New[attempt](config.Secret, "spindle-login-", callbackPath, attemptLifetime),
	}
}

func (l *login) host() string {
	u, _ := url.Parse(l.Issuer) // Check has passed it.
	return u.Host
}

func (l *login) flow(ctx context.Context, a attempt) (*oauth2.Config, error) {
	if l.endpoint.Load() == nil {
		discovered, err := oidc.NewProvider(oidc.ClientContext(ctx, l.client), l.Issuer)
		if err != nil {
			return nil, advised{
				status.Errorf(codes.Unavailable, "the provider's discovery document cannot be read: %.300v", err),
				"Try again, or ask an operator to check --console-issuer.",
			}
		}
		endpoint := discovered.Endpoint()
		if l.ClientSecret == "" {
			endpoint.AuthStyle = oauth2.AuthStyleInParams
		}
		l.endpoint.Store(&endpoint)
	}
	return &oauth2.Config{
		ClientID: l.ClientID, ClientSecret: l.ClientSecret, Endpoint: *l.endpoint.Load(),
		RedirectURL: a.Origin + callbackPath, Scopes: append([]string{oidc.ScopeOpenID}, l.Scopes...),
	}, nil
}

func (c *console) leaveForProvider(ctx context.Context, v *visit) error {
	if c.login == nil {
		return noSuchPage(ctx, v)
	}
	if err := v.readForm(maxSignInBytes); err != nil {
		return err
	}
	a := attempt{State: rand.Text(), Verifier: oauth2.GenerateVerifier(), Origin: v.Header.Get("Origin"), Tenant: v.field("tenant"), Next: within(v.field("next"))}
	flow, err := c.login.flow(ctx, a)
	if err != nil {
		return err
	}
	if err := c.login.attempts.Put(v.w, a, v.isSecure()); err != nil {
		return status.Errorf(codes.InvalidArgument, "the form cannot be kept: %v", err)
	}
	return v.done(flow.AuthCodeURL(a.State, oauth2.S256ChallengeOption(a.Verifier)), nil)
}

func (c *console) returnFromProvider(ctx context.Context, v *visit) error {
	if c.login == nil {
		return noSuchPage(ctx, v)
	}
	a, began := c.login.attempts.Get(v.Request)
	if !began || v.URL.Query().Get("state") != a.State {
		return c.offerSignIn(v, "", advised{status.Error(codes.Unauthenticated, "this sign-in was not begun in this browser, or took over ten minutes"), "Begin again."})
	}
	c.login.attempts.Clear(v.w)
	s, err := c.login.redeem(ctx, a, v.URL.Query())
	if err != nil {
		return c.offerSignIn(v, a.Next, err)
	}
	if err := c.beginSession(ctx, v, s); err != nil {
		return c.offerSignIn(v, a.Next, adviseOnToken(err))
	}
	http.Redirect(v.w, v.Request, a.Next, http.StatusSeeOther)
	return nil
}

func (l *login) redeem(ctx context.Context, a attempt, answer url.Values) (s session, _ error) {
	refused := func(why any) error {
		return advised{status.Errorf(codes.Unauthenticated, "the provider has not signed you in: %.300v", why), "Try again, or ask an operator to check the console's client there."}
	}
	if why := cmp.Or(answer.Get("error_description"), answer.Get("error")); why != "" {
		return s, refused(why)
	}
	flow, err := l.flow(ctx, a)
	if err != nil {
		return s, err
	}
	tokens, err := flow.Exchange(oidc.ClientContext(ctx, l.client), answer.Get("code"), oauth2.VerifierOption(a.Verifier))
	if err != nil {
		return s, refused(err)
	}
	s.Tenant, s.Secure = a.Tenant, strings.HasPrefix(a.Origin, "https://")
	if s, err = s.with(tokens); err != nil {
		return s, refused(err)
	}
	return s, nil
}

func adviseOnToken(err error) error {
	refusal := status.Convert(err)
	if cause, _, ambiguous := strings.Cut(refusal.Message(), ": choose one"); ambiguous { // The rest is about sending a key.
		return advised{status.Error(refusal.Code(), cause), "Name one below, and continue."}
	}
	if refusal.Code() == codes.Unauthenticated || refusal.Code() == codes.PermissionDenied {
		return advised{err, "Ask an operator for a rule that admits you, in `spindle issuer`."}
	}
	return err
}
