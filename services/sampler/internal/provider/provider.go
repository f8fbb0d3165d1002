// Package provider makes one attempt at a model over HTTP, in whatever wire
// format the provider speaks, and says what became of it.
package provider

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"

	"github.com/spindle/spindle/internal/config"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/sampler/internal/catalog"
	"github.com/spindle/spindle/services/sampler/internal/responses"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

// A Provider is one entry of the configuration, with its connections.
type Provider struct {
	// Format encodes what Sample is given.
	Format wire.Format

	id       string
	settings config.Provider
	getenv   func(string) string
	url      *url.URL
	// transport is used without a client, so no redirect is ever followed.
	transport *http.Transport
	// script serves a scripted provider, and is nil for any other.
	script *http.Server
	// background has the goroutines that Close waits for.
	background sync.WaitGroup
}

// Open prepares a provider, which must be closed. It makes no connection.
func Open(id string, settings config.Provider, getenv func(string) string) (*Provider, error) {
	p := &Provider{id: id, settings: settings, getenv: getenv, transport: newTransport()}
	switch settings.WireAPI {
	case config.WireScripted:
		if err := p.serveScript(); err != nil {
			return nil, err
		}
	case "", config.WireResponses:
	default:
		return nil, fmt.Errorf("wire_api %q is not supported", settings.WireAPI)
	}
	base, err := url.Parse(p.settings.BaseURL)
	if err != nil || base.Host == "" {
		return nil, errors.New("base_url is not a URL")
	}
	// The address is part of the origin, but tenants see origins and need not see addresses.
	address := sha256.Sum256([]byte(base.Host))
	p.Format = responses.Format{Origin: fmt.Sprintf("%s:%x", id, address[:6])}
	p.url = endpoint(base, p.Format.Path(), settings.QueryParams)
	return p, nil
}

func endpoint(base *url.URL, path string, params map[string]string) *url.URL {
	base.Path = cmp.Or(base.Path, "/")
	address, query := base.JoinPath(path), base.Query()
	for name, value := range params {
		query.Set(name, value)
	}
	address.RawQuery = query.Encode()
	return address
}

// Close must follow the last Sample.
func (p *Provider) Close() {
	if p.script != nil {
		_ = p.script.Close() // Its listener is in memory, and cannot fail.
	}
	p.background.Wait()
	p.transport.CloseIdleConnections()
}

// Model returns a catalog entry as this provider serves it.
func (p *Provider) Model(name string) *samplerv1.Model {
	if p.script != nil {
		return p.own(catalog.Scripted(name))
	}
	return p.own(catalog.Lookup(name))
}

// Models lists the catalog as this provider serves it.
func (p *Provider) Models() []*samplerv1.Model {
	if p.script != nil {
		return []*samplerv1.Model{p.Model(config.ScriptedModel)}
	}
	var models []*samplerv1.Model
	for _, name := range catalog.Names() {
		models = append(models, p.Model(name))
	}
	return models
}

func (p *Provider) own(model *samplerv1.Model) *samplerv1.Model {
	model.Provider = p.id
	model.RequestMaxRetries = int32(*cmp.Or(p.settings.RequestMaxRetries, new(config.DefaultRequestMaxRetries)))
	model.StreamMaxRetries = int32(*cmp.Or(p.settings.StreamMaxRetries, new(config.DefaultStreamMaxRetries)))
	return model
}
