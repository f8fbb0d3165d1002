package mcpclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/secret"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const authorization = "Authorization"

type missingSecretError struct {
	name string
	host outbound.Target
}

func (e missingSecretError) Error() string {
	return fmt.Sprintf("there is no secret %s: store it with `spindle secret put %[1]s --host %s`", e.name, e.host)
}

// credentials are the secrets that a definition names, for one address. They are looked up for every request, so a change holds at once.
type credentials struct {
	definition *spindlev1.McpServer
	place      Place
	scheme     string
	target     outbound.Target
}

func newCredentials(definition *spindlev1.McpServer, place Place) (credentials, error) {
	address, err := url.Parse(definition.GetUrl())
	if err != nil {
		return credentials{}, errors.New("its url is not a URL")
	}
	return credentials{definition: definition, place: place}.at(address)
}

func (c credentials) at(address *url.URL) (_ credentials, err error) {
	c.scheme = address.Scheme
	c.target, err = outbound.TargetOf(address)
	return c, err
}

// isAt reports whether an address has the same origin.
func (c credentials) isAt(address *url.URL) bool {
	there, err := c.at(address)
	return err == nil && there.scheme == c.scheme && there.target == c.target
}

// checkCredentials fails, without any connection, for a server whose secrets are missing or are not for it.
func checkCredentials(ctx context.Context, definition *spindlev1.McpServer, place Place) error {
	if definition.GetUrl() == "" {
		return nil
	}
	c, err := newCredentials(definition, place)
	if err != nil {
		return err
	}
	_, headersErr := c.fill(ctx, http.Header{})
	_, grantErr := c.grant(ctx)
	return cmp.Or(headersErr, grantErr)
}

// fill sets the definition's headers, and returns all the secrets that are for the address.
func (c credentials) fill(ctx context.Context, header http.Header) (secret.Set, error) {
	all, _ := c.place.Client.Secrets(ctx) // The look-up of one that is needed says so.
	here := all.At(c.target)
	for name, value := range c.definition.GetHttpHeaders() {
		header.Set(name, value)
	}
	for name, secretName := range c.definition.GetEnvHttpHeaders() {
		_, value, err := c.find(ctx, secretName, http.CanonicalHeaderKey(name))
		if _, missing := errors.AsType[missingSecretError](err); missing && !c.definition.GetConnector() {
			continue
		} else if err != nil {
			return here, err
		}
		header.Set(name, value)
	}
	if name := c.definition.GetBearerTokenEnvVar(); name != "" {
		_, value, err := c.find(ctx, name, authorization)
		if err != nil {
			return here, err
		}
		header.Set(authorization, "Bearer "+value)
	}
	return here, nil
}

// find returns a secret, if its owner lets it go to the address in a header.
func (c credentials) find(ctx context.Context, name, header string) (_ *secret.Secret, value string, _ error) {
	all, err := c.place.Client.Secrets(ctx)
	found := all.Named(name)
	switch {
	case found == nil:
		return nil, "", cmp.Or[error](err, missingSecretError{name, c.target})
	case len(secret.Set{found}.At(c.target)) == 0:
		return nil, "", fmt.Errorf("the secret %s is not for %s: store it again with that among its hosts", name, c.target)
	case !found.GoesOver(c.scheme):
		return nil, "", fmt.Errorf("the secret %s is sent only over HTTPS", name)
	case !found.GoesIn(header):
		return nil, "", fmt.Errorf("the secret %s is not for the header %s: store it again with that among its headers", name, header)
	}
	value, err = found.Value()
	return found, value, err
}
