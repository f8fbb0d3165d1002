// Package provider makes one attempt at a model, in whatever wire format the
// provider speaks, and says what became of it.
package provider

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/secret"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/sampler/internal/catalog"
	"github.com/spindle/spindle/services/sampler/internal/chat"
	"github.com/spindle/spindle/services/sampler/internal/images"
	"github.com/spindle/spindle/services/sampler/internal/messages"
	"github.com/spindle/spindle/services/sampler/internal/prompt"
	"github.com/spindle/spindle/services/sampler/internal/responses"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

var formats = map[string]wire.Format{
	config.WireResponses: responses.Format{},
	config.WireScripted:  responses.Format{},
	config.WireChat:      chat.Format{},
	config.WireMessages:  messages.Format{},
}

// Config is what a Provider is made from.
type Config struct {
	ID       string
	Settings config.Provider
	// Key, if set, is a tenant's, and is used in place of any that Settings name.
	Key *secret.Secret
	// Getenv has the variables that Settings name.
	Getenv func(string) string
	Route  *outbound.Route
	Logger *slog.Logger
}

// A Provider is one entry of the configuration, with its connections.
type Provider struct {
	id       string
	settings config.Provider
	getenv   func(string) string
	logger   *slog.Logger
	// tenantKey is nil for the operator's.
	tenantKey *secret.Secret
	format    wire.Format
	// origin marks the opaque data that the provider makes.
	origin    string
	base, url *url.URL

	catalog *catalog.Catalog
	listing listing
	key     atomic.Pointer[keptKey]
	// transport is used without a client, so no redirect is ever followed.
	transport  *http.Transport
	sockets    *socketPool
	turnStates turnStates
	// script serves a scripted provider, and is nil for any other.
	script *http.Server

	// life ends at Close, which waits for the goroutines in background.
	life       context.Context
	end        context.CancelFunc
	background sync.WaitGroup
}

// Open prepares a provider, which must be closed. It makes no connection.
func Open(c Config) (*Provider, error) {
	id, settings := c.ID, c.Settings
	settings.WireAPI = cmp.Or(settings.WireAPI, config.WireResponses)
	p := &Provider{
		id: id, settings: settings, getenv: c.Getenv, logger: c.Logger, tenantKey: c.Key,
		format: formats[settings.WireAPI], transport: newTransport(c.Route), sockets: newSocketPool(),
	}
	switch {
	case p.format == nil:
		return nil, fmt.Errorf("wire_api %q is not supported", settings.WireAPI)
	case settings.WireAPI != config.WireResponses && (settings.WebSockets || settings.RemoteCompaction):
		return nil, fmt.Errorf("wire_api %q has neither WebSockets nor remote compaction", settings.WireAPI)
	case settings.WireAPI == config.WireScripted:
		if err := p.serveScript(); err != nil {
			return nil, err
		}
	}
	var err error
	if p.base, err = url.Parse(p.settings.BaseURL); err != nil || p.base.Host == "" {
		return nil, errors.New("base_url is not a URL")
	}
	p.base.Path = cmp.Or(p.base.Path, "/")
	p.url = p.endpoint(p.format.Path(), nil)
	// The address is part of the origin, but tenants see origins and need not see addresses.
	address := sha256.Sum256([]byte(p.base.Host + "/" + p.format.Path()))
	p.origin = fmt.Sprintf("%s:%x", id, address[:6])
	if c.Key != nil { // What a provider has encrypted for one account, it refuses from another.
		p.origin += ":tenant"
	}
	p.catalog = catalog.New(id, p.origin, settings)
	p.life, p.end = context.WithCancel(context.Background())
	return p, nil
}

func (p *Provider) endpoint(path string, params url.Values) *url.URL {
	address, query := p.base.JoinPath(path), p.base.Query()
	maps.Copy(query, params)
	for name, value := range p.settings.QueryParams {
		query.Set(name, value)
	}
	address.RawQuery = query.Encode()
	return address
}

// Close must follow the last call of any other method.
func (p *Provider) Close() {
	p.end()
	if p.script != nil {
		_ = p.script.Close() // Its listener is in memory, and cannot fail.
	}
	p.background.Wait()
	p.transport.CloseIdleConnections()
}

// Made reports whether a prompt was encoded for this provider as it is now.
func (p *Provider) Made(cached *prompt.Prompt) bool { return cached.Model().GetOrigin() == p.origin }

// NewPrompt starts a prompt for this provider, and takes ownership of the setup.
func (p *Provider) NewPrompt(setup *samplerv1.Setup, body *wire.Body) (*prompt.Prompt, error) {
	// The entry may be from before the provider was given another address or format.
	model := setup.GetModel()
	model.Origin, model.CompactsRemotely = p.origin, model.GetCompactsRemotely() && p.settings.RemoteCompaction
	model.AcceptsFreeformTools = model.GetAcceptsFreeformTools() && p.format == responses.Format{}
	model.AcceptsToolNamespaces = model.GetAcceptsToolNamespaces() && p.format == responses.Format{}
	// The Lite form has no tools of the provider's own.
	model.ResponsesLite = model.GetResponsesLite() && !slices.ContainsFunc(setup.GetTools(), func(tool *samplerv1.Tool) bool { return tool.GetSearch() != nil })
	return prompt.New(p.formatFor(model), setup, body)
}

func (p *Provider) formatFor(model *samplerv1.Model) wire.Format {
	if model.GetDraws() {
		return images.Format{}
	}
	return p.format
}

func (p *Provider) urlOf(request *prompt.Request) *url.URL {
	if request.Path != "" {
		return p.endpoint(request.Path, nil)
	}
	return p.url
}
