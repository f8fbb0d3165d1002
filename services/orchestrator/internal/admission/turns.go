package admission

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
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

// AdmitInput refuses an input for which the tenant's queue has no room. A thread that has a turn already takes no more of it.
// The caller calls done once the input is in the log.
func (g *Gate) AdmitInput(ctx context.Context, key thread.Key, quotas *spindlev1.Quotas) (done func(), _ error) {
	if QueuedTurns(quotas) == 0 {
		return stay, nil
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

// awaitSandboxes comes before awaitPlace, so that a thread whose processes keep its sandboxes never waits for a turn that waits for those.
func (g *Gate) awaitSandboxes(ctx context.Context, turn *extension.Turn) (leave func(), _ error) {
	count := int32(len(turn.Environments))
	if count == 0 {
		return stay, nil
	}
	allowance, err := g.allowance(ctx, turn)
	if most := allowance.GetQuotas().GetSandboxes(); err != nil || most == 0 {
		return stay, err
	} else if count > most {
		return nil, fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_TENANT_QUOTA, "the thread has %d environments, and its tenant may have %d sandboxes", count, most)
	}
	return g.places.take(sandboxes, turn.Key, func() (func(), error) {
		return g.queue(ctx, turn, quota{sandboxes, "sandboxes", (*spindlev1.Quotas).GetSandboxes}, count)
	})
}

func (g *Gate) awaitPlace(ctx context.Context, turn *extension.Turn) (leave func(), _ error) {
	return g.queue(ctx, turn, quota{runningTurns, "running turns", (*spindlev1.Quotas).GetRunningTurns}, 1)
}

// A quota is one of a tenant's, for which turns queue.
type quota struct {
	pool, name string
	of         func(*spindlev1.Quotas) int32
}

func (g *Gate) queue(ctx context.Context, turn *extension.Turn, q quota, units int32) (leave func(), _ error) {
	allowance, err := g.allowance(ctx, turn)
	most := q.of(allowance.GetQuotas())
	if err != nil || most == 0 {
		return stay, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, maxWait, errWaitedTooLong)
	defer cancel()
	var waiting wait
	defer waiting.end(turn.Journal.Commit)
	need := share.Need{Party: partyOf(turn, allowance), Pool: q.pool + turn.Key.Tenant.String(), Capacity: most, Units: units, Since: turn.Started}
	need.Resize = func() int32 { return q.of(g.config.Allowance(turn.Key.Tenant).GetQuotas()) }
	return g.config.Shares.Acquire(ctx, need, func() {
		waiting.begin(turn, &spindlev1.ShareWait{Reason: fmt.Sprintf("the tenant has all the %s that its quota allows (%d)", q.name, most), Queued: true})
	})
}

// AdmitInspection refuses a look into a thread's workspace if that needs sandboxes which the tenant does not have.
func (g *Gate) AdmitInspection(ctx context.Context, key thread.Key, environments int, quotas *spindlev1.Quotas) (done func(), _ error) {
	if quotas.GetSandboxes() == 0 {
		return stay, nil
	}
	need := share.Need{Party: share.Party{Tenant: key.Tenant}, Pool: sandboxes + key.Tenant.String(), Capacity: quotas.GetSandboxes(), Units: int32(environments)}
	done, err := g.places.take(sandboxes, key, func() (func(), error) { return g.config.Shares.Try(ctx, need) })
	if errors.Is(err, share.ErrFull) {
		return nil, fault.Later(retryWhenFull, "the tenant has all the sandboxes that its quota allows (%d): let a turn end", need.Capacity)
	}
	return done, err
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
			select {
			case <-time.After(processPollInterval):
			case <-ctx.Done():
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
