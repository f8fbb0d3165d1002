package retention

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/spindle/spindle/internal/facts"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/placement"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
)

const (
	tick = time.Second
	// listEvery is how often deletions are looked for without the directory's word.
	listEvery = 30 * time.Second
	// settleFor is how long the other nodes may take to hear of a deletion, and to write their last of it.
	settleFor = 3 * time.Second
	// lookAgainEvery is how often, for as long as a creation can take, a purged tenant is purged again.
	lookAgainEvery = 30 * time.Second
	retryAfter     = 5 * time.Second

	// operatorsTenant has the receipts of the requests that made and changed the others.
	operatorsTenant = "default"
)

var errNoExecutor = errors.New("no executor is running to empty the object store")

// A purger follows the deletions, and the executors that come and go.
type purger struct {
	Config
	// graves has the tenants that have been deleted.
	graves   map[uuid.UUID]bool
	listedAt time.Time
	// swept has the incarnations of the executors that have been told of the graves, or are being told.
	swept sync.Map
}

func (p *purger) run(ctx context.Context, work *sync.WaitGroup) {
	for stale := true; ctx.Err() == nil; {
		if stale || time.Since(p.listedAt) > listEvery {
			stale = p.findGraves(ctx, work) != nil
		}
		p.sweepExecutors(ctx, work)
		select {
		case <-p.Directory.Shrunk():
			stale = true
		case <-time.After(tick):
		case <-ctx.Done():
		}
	}
}

// findGraves gives each new one a goroutine, so that no tenant's purge waits for another's.
func (p *purger) findGraves(ctx context.Context, work *sync.WaitGroup) error {
	deleted, err := p.tenants(ctx, true)
	if err != nil {
		return err
	}
	for _, tenant := range deleted {
		id := uuid.MustParse(tenant.GetId())
		if p.graves[id] {
			continue
		}
		// A node that was running may have served the tenant until just now, however long ago it was deleted.
		lastServed := time.Now()
		if p.listedAt.IsZero() {
			lastServed = tenant.GetDeleteTime().AsTime()
		}
		p.graves[id] = true
		work.Go(func() { p.tend(ctx, id, tenant.GetPurgeTime() != nil, lastServed.Add(store.ReservationPeriod)) })
	}
	p.listedAt = time.Now()
	return nil
}

// tend purges a tenant until nothing is found, and then now and again, for what a request that was under way may add.
func (p *purger) tend(ctx context.Context, tenant uuid.UUID, finished bool, quietAt time.Time) {
	for settled := time.Now().Add(settleFor); ctx.Err() == nil && (!finished || time.Now().Before(quietAt)); {
		began := time.Now()
		found, err := p.purge(ctx, tenant)
		if err == nil && !found && began.After(settled) {
			err = p.finish(ctx, tenant)
			finished = finished || err == nil
		}
		pause := tick
		if err != nil && ctx.Err() == nil {
			p.Logger.Warn("cannot remove all of a deleted tenant yet", "tenant", tenant, "error", err)
			pause = retryAfter
		} else if finished && !found {
			pause = lookAgainEvery
		}
		_ = chore.Sleep(ctx, pause)
	}
}

// purge reports whether it found any rows. Turns and processes stop first, as rows can take long.
func (p *purger) purge(ctx context.Context, tenant uuid.UUID) (found bool, _ error) {
	p.Sessions.Evict(tenant)
	defer p.Sessions.Evict(tenant) // A thread may have been adopted before its row went.
	present := p.Workspaces.Executor.Pool.Present(nil)
	var steps errgroup.Group
	for _, executor := range present {
		request := &executorv1.PurgeTenantsRequest{TenantIds: []string{tenant.String()}, SearchObjectStore: true}
		steps.Go(func() error { return p.Workspaces.Executor.Purge(ctx, executor, request) })
	}
	found, err := p.Store.PurgeTenant(ctx, tenant)
	if err = errors.Join(err, steps.Wait()); err == nil && len(present) == 0 {
		err = errNoExecutor
	}
	return found, err
}

// finish removes what is kept elsewhere, and says that the purge is done.
func (p *purger) finish(ctx context.Context, tenant uuid.UUID) error {
	ctx, cancel := context.WithTimeout(ctx, metadataTimeout)
	defer cancel()
	operators, err := p.Directory.Named(ctx, operatorsTenant)
	if err == nil {
		err = errors.Join(p.Store.ForgetAnswersAbout(ctx, operators, tenant), facts.Purge(ctx, p.Facts, tenant.String()))
	}
	if err == nil {
		_, err = p.Records.FinishPurge(ctx, &metadatav1.FinishPurgeRequest{TenantId: tenant.String()})
	}
	return err
}

// sweepExecutors tells each executor of every deletion that there has ever been, once for each time
// that it starts or is seen again, and so reaches one that was away for any length of time.
func (p *purger) sweepExecutors(ctx context.Context, work *sync.WaitGroup) {
	if len(p.graves) == 0 {
		return
	}
	present := p.Workspaces.Executor.Pool.Present(nil)
	for incarnation := range p.swept.Range {
		if !slices.ContainsFunc(present, func(e placement.Executor) bool { return e.GetIncarnation() == incarnation }) {
			p.swept.Delete(incarnation)
		}
	}
	for _, executor := range present {
		if _, told := p.swept.LoadOrStore(executor.GetIncarnation(), nil); !told {
			graves := uuid.UUIDs(slices.Collect(maps.Keys(p.graves))).Strings()
			work.Go(func() { p.sweep(ctx, executor, graves) })
		}
	}
}

func (p *purger) sweep(ctx context.Context, executor placement.Executor, graves []string) {
	err := p.Workspaces.Executor.Purge(ctx, executor, &executorv1.PurgeTenantsRequest{TenantIds: graves})
	if err == nil || ctx.Err() != nil {
		return
	}
	p.Logger.Warn("cannot remove deleted tenants' files from an executor yet", "executor", executor.ID, "error", err)
	_ = chore.Sleep(ctx, retryAfter)
	p.swept.Delete(executor.GetIncarnation())
}
