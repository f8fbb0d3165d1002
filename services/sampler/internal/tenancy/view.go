package tenancy

import (
	"maps"
	"net/http"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/secret"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/provider"
)

// A View is a tenant's providers as they were when one request began.
type View struct {
	directory *Directory
	tenant    string
	keys      secret.Set
	// mayLackKeys is set if the tenant has changed its secrets since those were fetched.
	mayLackKeys bool
	route       *outbound.Route
	borrowed    []*lease
}

// Close ends the use of what Provider returned.
func (v *View) Close() {
	for _, l := range v.borrowed {
		v.directory.giveBack(l)
	}
}

func (v *View) settings() map[string]config.Provider {
	if len(v.keys) == 0 {
		return v.directory.config.Providers
	}
	all := map[string]config.Provider{}
	for _, key := range v.keys {
		if credential := key.GetUse().GetProvider(); credential.GetOwn() != nil {
			all[credential.GetId()] = ownSettings(credential.GetOwn())
		}
	}
	maps.Copy(all, v.directory.config.Providers)
	return all
}

// Resolve is config.Resolve, among the tenant's providers.
func (v *View) Resolve(provider, model string) (id, name string) {
	return config.Resolve(v.settings(), provider, model)
}

// Provider returns the provider of an id, or NOT_FOUND.
func (v *View) Provider(id string) (*provider.Provider, error) {
	d := v.directory
	operators := d.operators[id]
	var key *secret.Secret
	if i := slices.IndexFunc(v.keys, func(s *secret.Secret) bool { return s.GetUse().GetProvider().GetId() == id }); i >= 0 {
		key = v.keys[i]
	}
	c := provider.Config{ID: id, Key: key, Logger: d.config.Logger}
	switch {
	case key == nil && operators != nil:
		return operators, nil
	case key == nil, operators == nil && key.GetUse().GetProvider().GetOwn() == nil:
		return nil, status.Errorf(codes.NotFound, "model provider %q is not configured: choose one of %q", id, slices.Sorted(maps.Keys(v.settings())))
	case key.GetUse().GetProvider().GetOwn() == nil:
		c.Settings, c.Getenv, c.Route = withoutAccount(d.config.Providers[id]), d.config.Getenv, d.config.Route
	case operators == nil:
		// Nothing of the operator's is in reach of an address that a tenant chose: no setting, and no variable.
		c.Settings, c.Route = ownSettings(key.GetUse().GetProvider().GetOwn()), v.route
	default:
		return nil, status.Errorf(codes.NotFound, "the operator now has a model provider %q too: set the secret %s again, with another id", id, key.GetName())
	}
	l, err := d.borrow(v.tenant, c)
	if err != nil {
		return nil, err
	}
	v.borrowed = append(v.borrowed, l)
	return l.Provider, nil
}

// ProviderForPrompt is Provider, except that it takes the operator's only if the tenant is known to have no key for it.
func (v *View) ProviderForPrompt(id string) (*provider.Provider, error) {
	p, err := v.Provider(id)
	if err == nil && v.mayLackKeys && p == v.directory.operators[id] {
		return nil, ErrKeysUnknown
	}
	return p, err
}

// withoutAccount leaves out the headers that name the operator's account, which a tenant's key does not belong to.
func withoutAccount(settings config.Provider) config.Provider {
	without := func(headers map[string]string) map[string]string {
		headers = maps.Clone(headers)
		maps.DeleteFunc(headers, func(name, _ string) bool { return slices.Contains(accountHeaders, http.CanonicalHeaderKey(name)) })
		return headers
	}
	settings.HTTPHeaders, settings.EnvHTTPHeaders = without(settings.HTTPHeaders), without(settings.EnvHTTPHeaders)
	return settings
}

var accountHeaders = []string{"Authorization", "X-Api-Key", "Api-Key", "Openai-Organization", "Openai-Project"}

func ownSettings(own *spindlev1.OwnProvider) config.Provider {
	settings := config.Provider{
		BaseURL: own.GetBaseUrl(), WireAPI: own.GetWireApi(), KeyHeader: own.GetKeyHeader(), WebSockets: own.GetWebsockets(),
		Gateway: true, RefreshModels: true, Models: map[string]config.Model{},
	}
	for name, window := range own.GetContextWindows() {
		settings.Models[name] = config.Model{ContextWindow: window}
	}
	return settings
}
