// Package vault is a sampler's or an executor's copy of what the metadata service knows of tenants: their secrets,
// and the private hosts that are open to them. It is checked every 2 s, and while that service is away, what is known holds.
//
// Each request from an orchestrator has the revision of its tenant's secrets. So a change
// is seen at once, and nothing is ever fetched for a tenant that has none. Work that is on no step's path asks first:
//
//	tenant := cache.Tenant(id)
//	tenant.HearPrivateHosts(allowance.GetPrivateHosts())
//	tenant.Check(ctx)
//	route, _ := tenant.Route()
//	secrets, err := tenant.Secrets(ctx, thread, agent)
//	login := secrets.Login("https", registry) // or secrets.At(registry).Named(name)
package vault

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/rpc"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
)

const (
	recheckEvery = 2 * time.Second
	callTimeout  = 2 * time.Second
	// keepUnused is how long values stay in memory that nobody has asked for.
	keepUnused = time.Hour
)

var errNoMetadata = errors.New("this service has not been told where the metadata service is")

// A Cache is safe for concurrent use.
type Cache struct {
	// metadata is nil if there is none to ask.
	metadata metadatav1.VaultServiceClient
	guarded  *outbound.Route

	mu      sync.RWMutex
	tenants map[string]*Tenant
}

// New returns a cache that derives tenants' routes from the guarded one that they all have.
// With a nil connection, it knows only what it is told.
func New(metadata grpc.ClientConnInterface, guarded *outbound.Route) *Cache {
	c := &Cache{guarded: guarded, tenants: map[string]*Tenant{}}
	if metadata != nil {
		c.metadata = metadatav1.NewVaultServiceClient(metadata)
	}
	return c
}

// Open returns a running cache, of the metadata service at a target for Mesh.Dial if that is not empty.
func Open(mesh rpc.Mesh, target string, guarded *outbound.Route) (_ *Cache, stop func() error, _ error) {
	if target == "" {
		return New(nil, guarded), func() error { return nil }, nil
	}
	conn, err := mesh.Dial(target)
	if err != nil {
		return nil, nil, err
	}
	c := New(rpc.Hedged(conn), guarded)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { c.Run(ctx) })
	return c, func() error {
		cancel()
		running.Wait()
		return conn.Close()
	}, nil
}

// Tenant returns a tenant, which is kept current from now on. It never waits.
func (c *Cache) Tenant(id string) *Tenant {
	c.mu.RLock()
	t := c.tenants[id]
	c.mu.RUnlock()
	if t != nil {
		return t
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tenants[id] == nil {
		c.tenants[id] = newTenant(c, id)
	}
	return c.tenants[id]
}

// Run rechecks all the tenants, in one call each time, until ctx ends.
func (c *Cache) Run(ctx context.Context) {
	for tick := time.Tick(recheckEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		c.mu.RLock()
		all := slices.Collect(maps.Values(c.tenants))
		c.mu.RUnlock()
		c.check(ctx, all...)
	}
}

func (c *Cache) check(ctx context.Context, tenants ...*Tenant) {
	if c.metadata == nil || len(tenants) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request, asked := new(metadatav1.CheckTenantsRequest), time.Now()
	for _, t := range tenants {
		request.TenantIds = append(request.TenantIds, t.id)
	}
	checked, err := c.metadata.CheckTenants(ctx, request)
	for _, t := range tenants {
		t.checked(checked.GetTenants()[t.id], asked, err)
	}
}
