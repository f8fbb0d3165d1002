// Package tenancy says which providers a tenant has: the operator's, those with its own key in them, and its own.
//
// A tenant's key gets a Provider to itself, so no connection, socket or list of models is shared across keys.
package tenancy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/vault"
	"github.com/spindle/spindle/services/sampler/internal/provider"
)

// keepIdle is how long a tenant's provider, and so its key, is kept after its last use.
const keepIdle = 10 * time.Minute

// Config is what a Directory is made from.
type Config struct {
	// Providers are the operator's, by id. Getenv has their keys, and Route reaches them.
	Providers map[string]config.Provider
	Getenv    func(string) string
	Route     *outbound.Route
	Vault     *vault.Cache
	Logger    *slog.Logger
}

// A Directory is safe for concurrent use.
type Directory struct {
	config    Config
	operators map[string]*provider.Provider

	mu      sync.Mutex
	tenants map[slot]*lease
	closing sync.WaitGroup
}

type slot struct{ tenant, provider string }

// A lease is a tenant's provider. It is closed when it has left its slot and has no user.
type lease struct {
	*provider.Provider
	edition edition
	users   int
	retired bool
	idle    *time.Timer
}

// An edition is what a tenant's provider was opened from.
type edition struct {
	updated    time.Time
	unreadable bool
	route      *outbound.Route
}

// Open prepares the operator's providers. It fails if one, or its script, cannot be used.
func Open(c Config) (*Directory, error) {
	d := &Directory{config: c, operators: map[string]*provider.Provider{}, tenants: map[slot]*lease{}}
	for id, settings := range c.Providers {
		p, err := provider.Open(provider.Config{ID: id, Settings: settings, Getenv: c.Getenv, Route: c.Route, Logger: c.Logger})
		if err != nil {
			d.Close()
			return nil, fmt.Errorf("%s: %w", settings.Label(id), err)
		}
		d.operators[id] = p
	}
	return d, nil
}

// Close follows that of every View.
func (d *Directory) Close() {
	for _, p := range d.operators {
		p.Close()
	}
	d.mu.Lock()
	for s := range d.tenants {
		d.retire(s)
	}
	d.mu.Unlock()
	d.closing.Wait()
}

// ErrKeysUnknown means that a tenant may have a key of its own. The operator's is never tried in its place.
var ErrKeysUnknown = errors.New("the sampler does not know the tenant's provider keys")

// A Caller is a request that names a tenant.
type Caller interface {
	GetTenantId() string
	GetSecretsRevision() int64
}

// View returns the providers of a request's tenant. It must be closed.
func (d *Directory) View(ctx context.Context, caller Caller) (*View, error) {
	v := &View{directory: d, tenant: caller.GetTenantId()}
	if caller.GetSecretsRevision() == 0 {
		return v, nil
	}
	tenant := d.config.Vault.Tenant(v.tenant)
	tenant.HearRevision(caller.GetSecretsRevision())
	keys, whole, err := tenant.ProviderKeys(ctx, caller.GetSecretsRevision())
	if v.keys, v.mayLackKeys = keys, !whole; err != nil {
		return nil, fmt.Errorf("%w: %w", ErrKeysUnknown, err)
	}
	v.route, _ = tenant.Route()
	return v, nil
}

// borrow returns a tenant's provider, and opens it unless the one in its slot is of the same edition.
func (d *Directory) borrow(tenant string, c provider.Config) (*lease, error) {
	s, wanted := slot{tenant, c.ID}, edition{c.Key.GetUpdateTime().AsTime(), c.Key.GetUnreadable(), c.Route}
	d.mu.Lock()
	defer d.mu.Unlock()
	if held := d.tenants[s]; held != nil && held.edition == wanted {
		held.users++
		held.idle.Reset(keepIdle)
		return held, nil
	}
	opened, err := provider.Open(c)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.Settings.Label(c.ID), err)
	}
	d.retire(s)
	fresh := &lease{Provider: opened, edition: wanted, users: 1}
	fresh.idle = time.AfterFunc(keepIdle, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.tenants[s] == fresh {
			d.retire(s)
		}
	})
	d.tenants[s] = fresh
	return fresh, nil
}

func (d *Directory) giveBack(l *lease) {
	d.mu.Lock()
	defer d.mu.Unlock()
	l.users--
	d.closeIfUnused(l)
}

// retire needs mu.
func (d *Directory) retire(s slot) {
	if l := d.tenants[s]; l != nil {
		delete(d.tenants, s)
		l.idle.Stop()
		l.retired = true
		d.closeIfUnused(l)
	}
}

func (d *Directory) closeIfUnused(l *lease) {
	if l.retired && l.users == 0 {
		d.closing.Go(l.Close)
	}
}
