// Package retention removes what is no longer to be kept: threads that have been
// idle for longer than their tenant's allowance says, and all that a deleted tenant had.
//
// Every node does all of it, and each step is safe to repeat, so it needs no leader and no crash loses any.
package retention

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/session"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/workspaces"
)

const (
	expireEvery     = 5 * time.Second
	threadsPerLook  = 100
	tenantsPerPage  = 1000
	metadataTimeout = 30 * time.Second
)

// Config is what retention works with.
type Config struct {
	Records    metadatav1.DirectoryServiceClient
	Directory  *auth.Directory
	Store      *store.Store
	Sessions   *session.Registry
	Workspaces workspaces.Keeper
	Facts      jetstream.JetStream
	Logger     *slog.Logger
}

// Run works until ctx ends.
func (c Config) Run(ctx context.Context) {
	var work sync.WaitGroup
	defer work.Wait()
	work.Go(func() { chore.Every(ctx, expireEvery, func() { c.expireThreads(ctx) }) })
	(&purger{Config: c, graves: map[uuid.UUID]bool{}}).run(ctx, &work)
}

// expireThreads goes by what the metadata service says now, so a retention that has been lengthened deletes nothing more.
// It gives each tenant a share of each round, so that one's backlog does not keep another's threads.
func (c Config) expireThreads(ctx context.Context) {
	for more := true; more && ctx.Err() == nil; {
		tenants, _ := c.tenants(ctx, false) // Nothing expires in an outage.
		more = false
		for _, tenant := range tenants {
			if retention := tenant.GetAllowance().GetThreadRetention().AsDuration(); retention > 0 {
				more = c.expireSome(ctx, uuid.MustParse(tenant.GetId()), retention) || more
			}
		}
	}
}

// expireSome reports whether it has deleted any, and there may be more.
func (c Config) expireSome(ctx context.Context, tenant uuid.UUID, retention time.Duration) (more bool) {
	idle, _ := c.Store.IdleThreads(ctx, tenant, retention, threadsPerLook) // The lease's keeper reports an outage.
	for _, key := range idle {
		// One that stays is found again, here or by its owner.
		if leftovers, err := c.Sessions.DeleteIfIdle(ctx, key, retention); err == nil {
			c.Workspaces.Remove(ctx, leftovers)
			more = len(idle) >= threadsPerLook
		}
	}
	return more
}

func (c Config) tenants(ctx context.Context, deleted bool) (all []*spindlev1.Tenant, _ error) {
	ctx, cancel := context.WithTimeout(ctx, metadataTimeout)
	defer cancel()
	for token, more := "", true; more; more = token != "" {
		page, err := c.Records.ListTenants(ctx, &spindlev1.ListTenantsRequest{PageSize: tenantsPerPage, PageToken: token, Deleted: deleted})
		if err != nil {
			return nil, err
		}
		all, token = append(all, page.GetTenants()...), page.GetNextPageToken()
	}
	return all, nil
}
