// Package tenants keeps each tenant's configuration at hand, so that no turn waits for the metadata service.
package tenants

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

const (
	recheckEvery = 2 * time.Second
	// doubtAfter is when a thread may have seen a newer configuration on another node.
	doubtAfter = 2 * recheckEvery
	// firstTimeout is how long a turn waits when nothing at all is known of its tenant's requirements.
	firstTimeout = 5 * time.Minute
)

// NoVersion is what to tell the metadata service in order to be sent a configuration at any version.
const NoVersion = -1

// A Cache has the configuration of every tenant that this node has served. It is safe for concurrent use.
type Cache struct {
	metadata metadatav1.MetadataServiceClient

	mu    sync.RWMutex
	known map[uuid.UUID]entry
}

type entry struct {
	configuration *spindlev1.TenantConfiguration
	// confirmed is zero if the metadata service has never vouched for it.
	confirmed time.Time
}

// NewCache returns an empty cache.
func NewCache(metadata metadatav1.MetadataServiceClient) *Cache {
	return &Cache{metadata: metadata, known: map[uuid.UUID]entry{}}
}

func (c *Cache) entry(tenant uuid.UUID) entry {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.known[tenant]
}

// Get returns a tenant's configuration, which the caller must not change. While the metadata service is
// away, that is the newest of its own and of what lastKnown returns. It never guesses that there is none.
func (c *Cache) Get(ctx context.Context, tenant uuid.UUID, lastKnown func() (*spindlev1.TenantConfiguration, error)) (*spindlev1.TenantConfiguration, error) {
	found := c.entry(tenant)
	if time.Since(found.confirmed) < doubtAfter {
		return found.configuration, nil
	}
	copied, err := lastKnown()
	if err != nil {
		return nil, err
	}
	if found.configuration == nil {
		timeout := firstTimeout
		if copied != nil {
			timeout = recheckEvery
		}
		if err := c.check(ctx, timeout, tenant); err == nil {
			return c.entry(tenant).configuration, nil
		} else if copied == nil {
			return nil, unknown(err)
		}
	}
	return c.Offer(tenant, copied), nil
}

// Allowance returns what a tenant that this node has met is allowed. It never waits, and is never nil.
func (c *Cache) Allowance(tenant uuid.UUID) *spindlev1.Allowance {
	return cmp.Or(c.entry(tenant).configuration.GetAllowance(), &spindlev1.Allowance{})
}

// Known returns the configuration of a tenant that this node has met, or nil. It never waits.
func (c *Cache) Known(tenant uuid.UUID) *spindlev1.TenantConfiguration {
	return c.entry(tenant).configuration
}

// Meet fetches the configuration of a tenant that is new to this node, so that it is there in an outage.
func (c *Cache) Meet(ctx context.Context, tenant uuid.UUID) error {
	if c.entry(tenant).configuration != nil {
		return nil
	}
	return unknown(c.check(ctx, recheckEvery, tenant))
}

// Recheck fetches a configuration that has just been changed. If that fails, Run does it.
func (c *Cache) Recheck(ctx context.Context, tenant uuid.UUID) {
	_ = c.check(ctx, recheckEvery, tenant)
}

func unknown(err error) error {
	if err == nil {
		return nil
	}
	return fault.New(fault.KindUnavailable, "the tenant's requirements are not known, because the metadata service does not answer: %s", status.Convert(err).Message())
}

// Offer takes a configuration that is newer than the cache's, and returns the one that holds.
func (c *Cache) Offer(tenant uuid.UUID, configuration *spindlev1.TenantConfiguration) *spindlev1.TenantConfiguration {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := c.known[tenant]
	if found.configuration == nil || isNewer(configuration, found.configuration) {
		found.configuration = configuration
		c.known[tenant] = found
	}
	return found.configuration
}

func isNewer(a, b *spindlev1.TenantConfiguration) bool {
	return cmp.Or(cmp.Compare(a.GetVersion(), b.GetVersion()), cmp.Compare(a.GetSecretsRevision(), b.GetSecretsRevision())) > 0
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
		all := slices.Collect(maps.Keys(c.known))
		c.mu.RUnlock()
		if len(all) > 0 {
			_ = c.check(ctx, recheckEvery, all...) // What is known goes on holding.
		}
	}
}

func (c *Cache) check(ctx context.Context, timeout time.Duration, tenants ...uuid.UUID) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	before, versions, revisions := map[uuid.UUID]*spindlev1.TenantConfiguration{}, map[string]int64{}, map[string]int64{}
	for _, tenant := range tenants {
		held := c.entry(tenant)
		before[tenant], versions[tenant.String()] = held.configuration, held.configuration.GetVersion()
		revisions[tenant.String()] = held.configuration.GetSecretsRevision()
		if held.confirmed.IsZero() {
			versions[tenant.String()] = NoVersion
		}
	}
	checked, err := c.metadata.CheckConfigurations(ctx, &metadatav1.CheckConfigurationsRequest{Versions: versions, SecretsRevisions: revisions}, grpc.WaitForReady(true))
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, tenant := range tenants {
		held, told := c.known[tenant].configuration, checked.GetChanged()[tenant.String()]
		// The answer wins, even with a lower version, as after a restore, unless a newer one was offered meanwhile.
		if told != nil && (!isNewer(held, before[tenant]) || isNewer(told, held)) {
			held = told
		}
		c.known[tenant] = entry{cmp.Or(held, &spindlev1.TenantConfiguration{}), time.Now()}
	}
	return nil
}
