package auth

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"

	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

const (
	maxTokenBytes   = 16 << 10
	maxCachedTokens = 10_000
)

// algorithms has none whose key the verifier could sign with.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// tokens checks the signatures of OpenID Connect tokens, each once.
type tokens struct {
	client *http.Client
	// providers has a *provider by its URL, and verified a *token by the keyHash of what its holder sends.
	providers, verified sync.Map
	cached              atomic.Int64
}

// isToken tells a JWT, which may follow a tenant's name and a colon, from a key.
func isToken(bearer string) bool {
	return strings.Count(bearer[strings.IndexByte(bearer, ':')+1:], ".") == 2
}

// verify calls only the providers that the directory has, whatever a token claims.
func (ts *tokens) verify(ctx context.Context, known *snapshot, hash keyHash, bearer string) (*token, error) {
	if cached, ok := ts.verified.Load(hash); ok {
		return cached.(*token), nil
	}
	if len(bearer) > maxTokenBytes {
		return nil, unauthenticated("a token may have at most %d KiB", maxTokenBytes>>10)
	}
	colon := strings.IndexByte(bearer, ':')
	raw, t := bearer[colon+1:], &token{tenant: bearer[:max(colon, 0)]}
	signed, err := jose.ParseSignedCompact(raw, algorithms)
	if err != nil {
		return nil, errUnknownKey
	}
	decoder := json.NewDecoder(bytes.NewReader(signed.UnsafePayloadWithoutVerification()))
	if decoder.UseNumber(); decoder.Decode(&t.claims) != nil {
		return nil, errUnknownKey
	}
	if t.issuer, _ = t.claims["iss"].(string); known.grants[t.issuer] == nil {
		return nil, errUnknownIssuer
	}
	if err := ts.check(ctx, t, raw, signed); err != nil {
		return nil, err
	}
	if ts.cached.Add(1)%maxCachedTokens == 0 {
		ts.verified.Clear()
	}
	ts.verified.Store(hash, t)
	return t, nil
}

// check completes a token whose signature and times are good. Its audience is for the rules to judge, which can change.
func (ts *tokens) check(ctx context.Context, t *token, raw string, signed *jose.JSONWebSignature) error {
	found, _ := ts.providers.LoadOrStore(t.issuer, newProvider(t.issuer, ts.client))
	issuer := found.(*provider)
	signer, payload, err := issuer.signer(ctx, signed)
	if errors.Is(err, errSignature) {
		return unauthenticated("the token is not valid: %v", err)
	} else if err != nil {
		return fault.New(fault.KindUnavailable, "the token cannot be checked, because its issuer's keys cannot be fetched")
	}
	config := &oidc.Config{SkipClientIDCheck: true, SupportedSigningAlgs: []string{signed.Signatures[0].Header.Algorithm}}
	verified, err := oidc.NewVerifier(t.issuer, verifiedPayload(payload), config).Verify(ctx, raw)
	if _, expired := errors.AsType[*oidc.TokenExpiredError](err); expired {
		return errExpired
	} else if err != nil {
		return unauthenticated("the token is not valid: %.200v", err)
	} else if verified.Subject == "" {
		return unauthenticated("the token is not valid: it has no subject")
	}
	t.subject, t.audiences, t.expires = verified.Subject, verified.Audience, verified.Expiry
	t.trusted = func() bool { return issuer.publishes(signer) }
	return nil
}

// verifiedPayload is the oidc.KeySet of one token, whose signature has been checked.
type verifiedPayload []byte

func (p verifiedPayload) VerifySignature(context.Context, string) ([]byte, error) { return p, nil }

// refreshKeys fetches the keys of the providers that are still in the directory, and forgets the others.
func (ts *tokens) refreshKeys(ctx context.Context, known *snapshot, report func(url string, err error)) {
	var fetches sync.WaitGroup
	defer fetches.Wait()
	for url, found := range ts.providers.Range {
		issuer := found.(*provider)
		if known.grants[issuer.url] == nil {
			ts.providers.Delete(url)
			ts.verified.Clear() // Nothing would tell them of a withdrawn key, if the issuer came back.
			continue
		}
		fetches.Go(func() {
			if err := issuer.refresh(ctx); err != nil && ctx.Err() == nil {
				report(issuer.url, err)
			}
		})
	}
}

// TryIssuer says why the tokens of a provider could not be checked, if they could not.
func (d *Directory) TryIssuer(ctx context.Context, url string) error {
	keys, err := newProvider(url, d.tokens.client).fetch(ctx)
	if err == nil && len(keys) == 0 {
		return errors.New("it publishes no signing key")
	}
	return err
}

// followIssuers learns of withdrawn signing keys until ctx ends.
func (d *Directory) followIssuers(ctx context.Context, interval time.Duration) {
	chore.Every(ctx, interval, func() {
		d.tokens.refreshKeys(ctx, d.current.Load(), func(url string, err error) {
			d.config.Logger.Warn("cannot fetch an issuer's keys, so those at hand still hold", "issuer", url, "error", err)
		})
		d.watches.recheck()
	})
}
