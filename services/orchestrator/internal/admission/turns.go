package admission

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/share"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	defaultQueuedTurns = 10_000
	// retryWhenFull is a guess: nobody knows when a turn will end.
	retryWhenFull = 5 * time.Second
	// processPollInterval is how long a sandbox may count after its last process.
	processPollInterval = 2 * time.Second
)

// Each tenant has a pool of each of these.
const (
	openTurns    = "open/"
	runningTurns = "running/"
	sandboxes    = "sandboxes/"
	// nextTurn has room for one: the turn that is next to get both a place and sandboxes.
	nextTurn = "next/"
)

func stay() {}

// QueuedTurns returns the bound on a tenant's queue, with its default. Zero is none.
func QueuedTurns(quotas *spindlev1.Quotas) int32 {
	if quotas.GetRunningTurns() > 0 || quotas.GetSandboxes() > 0 {
		return cmp.Or(quotas.GetQueuedTurns(), defaultQueuedTurns)
	}
	return quotas.GetQueuedTurns()
}

func needOpenTurn(tenant uuid.UUID, quotas *spindlev1.Quotas) share.Need {
	most := min(int64(quotas.GetRunningTurns())+int64(QueuedTurns(quotas)), math.MaxInt32)
	return share.Need{Party: share.Party{Tenant: tenant}, Pool: openTurns + tenant.String(), Capacity: int32(most)}
}

// AdmitInput refuses an input for which this node or the tenant's queue has no room. A thread that has a turn already takes no more of it.
// The caller calls done once the input is in the log.
func (g *Gate) AdmitInput(ctx context.Context, key thread.Key, quotas *spindlev1.Quotas) (done func(), _ error) {
	if err := g.refuseIfOverloaded(key); err != nil || QueuedTurns(quotas) == 0 {
		return stay, err
	}
	need := needOpenTurn(key.Tenant, quotas)
	done, err := g.places.take(openTurns, key, func() (func(), error) { return g.config.Shares.Try(ctx, need) })
	if errors.Is(err, share.ErrFull) {
		return nil, fault.Later(retryWhenFull, "the tenant has %d turns running or queued, which is all that its quota allows: let some end", need.Capacity)
	}
	return done, err
}

// joinQueue never refuses: an input that has been accepted has its turn.
func (g *Gate) joinQueue(ctx context.Context, turn *extension.Turn) (leave func(), _ error) {
	allowance, err := g.allowance(ctx, turn)
	if err != nil || QueuedTurns(allowance.GetQuotas()) == 0 {
		return stay, err
	}
	return g.places.take(openTurns, turn.Key, func() (func(), error) {
		return g.config.Shares.Hold(needOpenTurn(turn.Key.Tenant, allowance.GetQuotas())), nil
	})
}

// AdmitInspection refuses a look into a thread's workspace if that needs sandboxes which the tenant does not have.
func (g *Gate) AdmitInspection(ctx context.Context, key thread.Key, environments int, quotas *spindlev1.Quotas) (done func(), _ error) {
	if quotas.GetSandboxes() == 0 || environments == 0 {
		return stay, nil
	}
	return g.places.take(sandboxes, key, func() (func(), error) { return g.trySandboxes(ctx, key.Tenant, environments, quotas) })
}

// AdmitSetup refuses a set-up script for which the tenant has no sandbox. Until done, it counts in the tenant's share of the executors.
func (g *Gate) AdmitSetup(ctx context.Context, tenant uuid.UUID, quotas *spindlev1.Quotas) (done func(), err error) {
	release := stay
	if quotas.GetSandboxes() > 0 {
		if release, err = g.trySandboxes(ctx, tenant, 1, quotas); err != nil {
			return nil, err
		}
	}
	vacate := g.config.Occupy(share.Party{Tenant: tenant})
	return func() {
		vacate()
		release()
	}, nil
}

func (g *Gate) trySandboxes(ctx context.Context, tenant uuid.UUID, count int, quotas *spindlev1.Quotas) (release func(), _ error) {
	need := share.Need{Party: share.Party{Tenant: tenant}, Pool: sandboxes + tenant.String(), Capacity: quotas.GetSandboxes(), Units: int32(count)}
	release, err := g.config.Shares.Try(ctx, need)
	if errors.Is(err, share.ErrFull) {
		return nil, fault.Later(retryWhenFull, "the tenant has all the sandboxes that its quota allows (%d): let a turn end", need.Capacity)
	}
	return release, err
}

// watchProcesses keeps a thread's sandboxes counted for as long as processes that a turn has left keep them up.
func (g *Gate) watchProcesses(_ context.Context, turn *extension.Turn) {
	leave := g.places.join(placeKey{sandboxes, turn.Key}, nil)
	if leave == nil {
		return
	}
	ctx, stop := context.WithCancel(g.life)
	if stopEarlier, watched := g.lingering.Swap(turn.Key, &stop); watched {
		(*stopEarlier.(*context.CancelFunc))()
	}
	g.watchers.Go(func() {
		defer leave()
		defer stop()
		defer g.lingering.CompareAndDelete(turn.Key, &stop)
		for running, _ := turn.Executor.Processes(ctx); len(running) > 0; running, _ = turn.Executor.Processes(ctx) {
			if chore.Sleep(ctx, processPollInterval) != nil {
				return
			}
		}
	})
}

func (g *Gate) occupySlot(ctx context.Context, turn *extension.Turn) {
	if len(turn.Environments) > 0 {
		defer g.config.Occupy(share.Party{Tenant: turn.Key.Tenant})()
		<-ctx.Done()
	}
}
