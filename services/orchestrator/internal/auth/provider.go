package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"

	"github.com/spindle/spindle/services/orchestrator/internal/chore"
)

const (
	fetchTimeout = 10 * time.Second
	// fetchGap bounds how often forged tokens can make a node ask a provider.
	fetchGap         = time.Second
	maxDocumentBytes = 1 << 20
)

var errSignature = errors.New("none of its issuer's keys has signed it")

// A provider has the signing keys that an issuer last published. Unlike the library's
// own key set, it forgets those that are withdrawn, and cannot be made to flood the issuer.
type provider struct {
	url    string
	client *http.Client
	keys   atomic.Pointer[[]jose.JSONWebKey]

	// turn is held by the one that fetches, and guards the rest.
	turn      chan struct{}
	lastFetch time.Time
	lastErr   error
}

func newProvider(url string, client *http.Client) *provider {
	p := &provider{url: url, client: client, turn: make(chan struct{}, 1)}
	p.keys.Store(new([]jose.JSONWebKey))
	return p
}

// signer returns the key that made a signature. If none at hand did, the issuer may have a new one.
func (p *provider) signer(ctx context.Context, signed *jose.JSONWebSignature) (*jose.JSONWebKey, []byte, error) {
	for fetched := false; ; fetched = true {
		for _, key := range *p.keys.Load() {
			if named := signed.Signatures[0].Header.KeyID; named != "" && named != key.KeyID {
				continue
			}
			if payload, err := signed.Verify(key); err == nil {
				return &key, payload, nil
			}
		}
		if fetched {
			return nil, nil, errSignature
		}
		// Others share the fetch, so a caller that hangs up must not cut it short.
		if err := p.refresh(context.WithoutCancel(ctx)); err != nil {
			return nil, nil, err
		}
	}
}

func (p *provider) publishes(signer *jose.JSONWebKey) bool {
	return slices.ContainsFunc(*p.keys.Load(), func(key jose.JSONWebKey) bool {
		return key.KeyID == signer.KeyID && reflect.DeepEqual(key.Key, signer.Key)
	})
}

// refresh returns the outcome of a fetch that began after the call. After an error, the keys at hand still hold.
func (p *provider) refresh(ctx context.Context) error {
	asked := time.Now()
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if p.lastFetch.After(asked) {
		return p.lastErr
	}
	if err := chore.Sleep(ctx, time.Until(p.lastFetch.Add(fetchGap))); err != nil {
		return err
	}
	began := time.Now()
	keys, err := p.fetch(ctx)
	if err == nil {
		p.keys.Store(&keys)
	}
	p.lastFetch, p.lastErr = began, err
	return err
}

func (p *provider) fetch(ctx context.Context) ([]jose.JSONWebKey, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	discovered, err := oidc.NewProvider(oidc.ClientContext(ctx, p.client), p.url)
	var document struct {
		KeysURL string `json:"jwks_uri"`
	}
	if err == nil {
		err = discovered.Claims(&document)
	}
	if err != nil {
		return nil, fmt.Errorf("read its discovery document: %.300v", err) //nolint:errorlint // It quotes whatever the server sent.
	}
	keys, err := p.fetchKeys(ctx, document.KeysURL)
	if err != nil {
		return nil, fmt.Errorf("read its signing keys: %w", err)
	}
	return keys, nil
}

func (p *provider) fetchKeys(ctx context.Context, url string) (keys []jose.JSONWebKey, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := p.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers with status %d", url, response.StatusCode)
	}
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	err = json.NewDecoder(response.Body).Decode(&set)
	for _, published := range set.Keys {
		// A key of a kind that is not known must not spoil the others.
		if key := (jose.JSONWebKey{}); key.UnmarshalJSON(published) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	return keys, err
}

// careful refuses whatever could be forged on its way, after a redirect too, and bounds what it reads.
type careful struct{ http.RoundTripper }

func (c careful) RoundTrip(request *http.Request) (*http.Response, error) {
	if !isProtected(request.URL) {
		return nil, errors.New("it must be https://, unless it is on loopback")
	}
	response, err := c.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxDocumentBytes)
	}
	return response, err
}

func isProtected(address *url.URL) bool {
	return address.Scheme == "https" || address.Hostname() == "localhost" || net.ParseIP(address.Hostname()).IsLoopback()
}
