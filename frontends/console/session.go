package console

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/tidwall/gjson"
	"golang.org/x/oauth2"

	"github.com/spindle/spindle/frontends/console/internal/jar"
)

const (
	sessionLifetime = 12 * time.Hour
	// renewalMemory is how long requests that set out with an old cookie share its one renewal.
	// A provider may take a second use of a refresh token for theft.
	renewalMemory = 30 * time.Second
)

// A session is what a browser keeps of whoever has signed in.
type session struct {
	// Credential is an API key or an ID token. Tenant chooses among a token's.
	Credential, Tenant string
	// Until is its end, which no renewal moves.
	Until  time.Time
	Secure bool
	// RefreshToken, if the provider gave one, fetches the next ID token from RenewAt on.
	RefreshToken string
	RenewAt      time.Time
}

func sessionJar(secret string) *jar.Jar[session] {
	return jar.New[session](secret, "spindle-session-", Prefix, sessionLifetime)
}

// key is what the API takes.
func (s session) key() string { return strings.TrimPrefix(s.Tenant+":"+s.Credential, ":") }

// with takes a provider's answer. Its ID token is to be renewed after three quarters of its life.
func (s session) with(tokens *oauth2.Token) (session, error) {
	if s.Credential, _ = tokens.Extra("id_token").(string); s.Credential == "" {
		return s, errors.New("it sent no ID token")
	}
	_, rest, _ := strings.Cut(s.Credential, ".")
	payload, _, _ := strings.Cut(rest, ".")
	claims, _ := base64.RawURLEncoding.DecodeString(payload) // The API refuses a token that cannot be read.
	life := time.Until(time.Unix(gjson.GetBytes(claims, "exp").Int(), 0))
	s.RefreshToken, s.RenewAt = cmp.Or(tokens.RefreshToken, s.RefreshToken), time.Now().Add(max(life/4*3, time.Second))
	return s, nil
}

// resume returns a browser's session, renewed if that is due. If the provider fails, the old token serves while it lasts.
func (c *console) resume(ctx context.Context, v *visit) (session, bool) {
	s, kept := c.sessions.Get(v.Request)
	if !kept || time.Now().After(s.Until) {
		return session{}, false
	}
	if c.login == nil || s.RefreshToken == "" || time.Now().Before(s.RenewAt) {
		return s, true
	}
	renewed, err := c.login.renewOnce(ctx, s)
	if err == nil {
		err = c.sessions.Put(v.w, renewed, s.Secure)
	}
	if err != nil {
		c.logger.Debug("a console session was not renewed", "error", err)
		return s, true
	}
	return renewed, true
}

func (l *login) renewOnce(ctx context.Context, s session) (session, error) {
	ctx = context.WithoutCancel(ctx) // Others wait for it, and the client has a timeout.
	renewal, shared := l.renewals.LoadOrStore(s.key(), sync.OnceValues(func() (session, error) { return l.renew(ctx, s) }))
	if !shared {
		time.AfterFunc(renewalMemory, func() { l.renewals.Delete(s.key()) })
	}
	return renewal.(func() (session, error))()
}

func (l *login) renew(ctx context.Context, s session) (session, error) {
	flow, err := l.flow(ctx, attempt{})
	if err != nil {
		return s, err
	}
	tokens, err := flow.TokenSource(oidc.ClientContext(ctx, l.client), &oauth2.Token{RefreshToken: s.RefreshToken}).Token()
	if err != nil {
		return s, err
	}
	return s.with(tokens)
}
