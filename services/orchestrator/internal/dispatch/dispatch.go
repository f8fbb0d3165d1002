// Package dispatch posts committed events to tenants' webhooks, each at least once. Turns never wait for it.
//
// Every webhook has a lane with workers of its own, and nothing is shared between lanes while a receiver is
// waited for: no goroutine, no connection and no row lock. So one that hangs delays only itself.
package dispatch

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/spindle/spindle/internal/outbound"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
)

const (
	workersPerLane = 8
	// pollInterval finds retries, and the events of nodes that have died.
	pollInterval = time.Second
	// lease covers all that a worker does with one delivery.
	lease     = time.Minute
	retention = 7 * 24 * time.Hour
)

// A Dispatcher works on the lanes of all tenants, beside those of the other nodes. Its zero value needs the exported fields.
type Dispatcher struct {
	Store    *store.Store
	Webhooks metadatav1.WebhookStoreServiceClient
	// Route is the guarded one that all tenants have.
	Route  *outbound.Route
	Logger *slog.Logger

	workers sync.WaitGroup
	mu      sync.Mutex
	atWork  map[store.Lane]int
}

// Run delivers until ctx ends. Attempts that are under way then are left to another node.
func (d *Dispatcher) Run(ctx context.Context) {
	defer d.workers.Wait()
	d.atWork = map[store.Lane]int{}
	d.workers.Go(func() {
		chore.Every(ctx, time.Hour, func() { d.report(ctx, d.Store.ForgetDeliveries(ctx, retention)) })
	})
	for poll := time.Tick(pollInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-poll:
		case <-d.Store.Announced():
		}
		attempt, cancel := context.WithTimeout(ctx, lease)
		lanes, _ := d.Store.DueLanes(attempt) // An outage of Postgres is reported by the lease's keeper.
		cancel()
		for _, lane := range lanes {
			d.staff(ctx, lane)
		}
	}
}

func (d *Dispatcher) report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && !store.IsTransient(err) {
		d.Logger.Warn("webhooks are held up", "error", err)
	}
}

// staff adds a worker to a lane that has room for one.
func (d *Dispatcher) staff(ctx context.Context, lane store.Lane) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.atWork[lane] == workersPerLane {
		return
	}
	d.atWork[lane]++
	d.workers.Go(func() {
		for more := true; more; {
			var err error
			more, err = d.work(ctx, lane)
			d.report(ctx, err)
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.atWork[lane]--; d.atWork[lane] == 0 {
			delete(d.atWork, lane)
		}
	})
}

// work deals with one delivery, and reports whether to go on.
func (d *Dispatcher) work(life context.Context, lane store.Lane) (more bool, _ error) {
	ctx, cancel := context.WithTimeout(life, lease)
	defer cancel()
	delivery, found, err := d.Store.ClaimDelivery(ctx, lane, lease)
	if !found {
		return false, err
	}
	d.staff(life, lane) // There may be more, which this one must not hold up.
	if lane.Webhook != "" {
		err = d.deliver(ctx, delivery)
	} else {
		var takers []string
		takers, err = d.address(ctx, delivery)
		for _, name := range takers {
			d.staff(life, store.Lane{Tenant: lane.Tenant, Webhook: name})
		}
	}
	if err != nil { // It is none of the receiver's fault, and counts as no attempt.
		_ = d.settle(ctx, delivery, store.Settlement{Again: true, Delay: pollInterval}) // If that fails too, the lease runs out.
	}
	return err == nil, err
}

// settle also works for a moment after ctx has ended, so that a shutdown neither repeats a delivery nor holds one up.
func (d *Dispatcher) settle(ctx context.Context, delivery store.Delivery, settlement store.Settlement) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	return d.Store.SettleDelivery(ctx, delivery, settlement)
}
