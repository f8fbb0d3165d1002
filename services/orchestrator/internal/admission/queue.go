package admission

import (
	"context"
	"errors"
	"fmt"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/share"
)

// A quota is one of a tenant's, for which turns queue.
type quota struct {
	pool, name string
	of         func(*spindlev1.Quotas) int32
}

// A taker gets a turn its part of a quota, and calls waiting if that is not at once.
type taker func(ctx context.Context, waiting func(why string)) (leave func(), _ error)

// A fullError says why a quota had no room at once.
type fullError struct{ why string }

func (e *fullError) Error() string { return e.why }

// atOnce fails with a *fullError where the taker would wait.
func (take taker) atOnce(ctx context.Context, _ func(string)) (leave func(), _ error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	return take(ctx, func(why string) { cancel(&fullError{why}) })
}

// with takes another's part too if that is free, and otherwise keeps neither.
func (take taker) with(ctx context.Context, other taker, waiting func(string)) (leave func(), _ error) {
	leaveOwn, err := take(ctx, waiting)
	if err != nil {
		return nil, err
	}
	leaveOther, err := other.atOnce(ctx, nil)
	if err != nil {
		leaveOwn()
		return nil, err
	}
	return func() { leaveOther(); leaveOwn() }, nil
}

// An entrant is a turn on its way to a place among its tenant's running turns, and to its sandboxes.
type entrant struct {
	gate *Gate
	turn *extension.Turn
	wait wait
}

// awaitPlace gets a turn its place and its sandboxes together, and holds neither while it waits for the other.
func (g *Gate) awaitPlace(ctx context.Context, turn *extension.Turn) (leave func(), _ error) {
	allowance, err := g.allowance(ctx, turn)
	quotas, count := allowance.GetQuotas(), int32(len(turn.Environments))
	needsPlace, needsSandboxes := quotas.GetRunningTurns() > 0, quotas.GetSandboxes() > 0 && count > 0
	if err != nil || !needsPlace && !needsSandboxes {
		return stay, err
	} else if most := quotas.GetSandboxes(); needsSandboxes && count > most && !turn.UnderWay {
		return nil, fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_TENANT_QUOTA, "the thread has %d environments, and its tenant may have %d sandboxes", count, most)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, maxWait, errWaitedTooLong)
	defer cancel()
	e := &entrant{gate: g, turn: turn}
	// A thread whose processes keep its sandboxes must not stand behind a turn that waits for those.
	if needsPlace && needsSandboxes && !g.places.has(sandboxes, turn.Key) {
		leave, err = e.lineUp(ctx, partyOf(turn, allowance))
	} else {
		leave, err = e.alternate(ctx)
	}
	if err == nil { // A turn that is handed over instead is still queued.
		e.wait.end(turn.Journal.Commit)
	}
	return leave, err
}

// lineUp lets one turn at a time alternate, so that those which wait do not take the two quotas from each other.
func (e *entrant) lineUp(ctx context.Context, party share.Party) (leave func(), _ error) {
	leave, err := taker(taker(e.place).atOnce).with(ctx, e.sandboxes, nil)
	full, is := errors.AsType[*fullError](err)
	if !is {
		return leave, err
	}
	head := share.Need{Party: party, Pool: nextTurn + party.Tenant.String(), Capacity: 1, Since: e.turn.Started}
	stepOut, err := e.gate.config.Shares.Acquire(ctx, head, func() { e.report(full.why) })
	if err != nil {
		return nil, err
	}
	defer stepOut()
	return e.alternate(ctx)
}

// alternate waits for whichever quota was last found full.
func (e *entrant) alternate(ctx context.Context) (leave func(), _ error) {
	for awaited, other := taker(e.place), taker(e.sandboxes); ; awaited, other = other, awaited {
		leave, err := awaited.with(ctx, other, e.report)
		if _, full := errors.AsType[*fullError](err); !full {
			return leave, err
		}
	}
}

func (e *entrant) report(why string) {
	e.wait.begin(e.turn, &spindlev1.ShareWait{Reason: why, Queued: true})
}

func (e *entrant) place(ctx context.Context, waiting func(string)) (leave func(), _ error) {
	need, err := e.need(ctx, quota{runningTurns, "running turns", (*spindlev1.Quotas).GetRunningTurns}, 1)
	if err != nil || need.Capacity == 0 {
		return stay, err
	}
	return e.acquire(ctx, need, waiting)
}

func (e *entrant) sandboxes(ctx context.Context, waiting func(string)) (leave func(), _ error) {
	need, err := e.need(ctx, quota{sandboxes, "sandboxes", (*spindlev1.Quotas).GetSandboxes}, int32(len(e.turn.Environments)))
	if err != nil || need.Capacity == 0 || need.Units == 0 {
		return stay, err
	}
	return e.gate.places.take(sandboxes, e.turn.Key, func() (func(), error) { return e.acquire(ctx, need, waiting) })
}

// need is under the quota as it is now.
func (e *entrant) need(ctx context.Context, q quota, units int32) (capacity, error) {
	tenant := e.turn.Key.Tenant
	allowance, err := e.gate.allowance(ctx, e.turn)
	return capacity{name: q.name, Need: share.Need{
		Party: partyOf(e.turn, allowance), Pool: q.pool + tenant.String(), Capacity: q.of(allowance.GetQuotas()), Units: units, Since: e.turn.Started,
		Resize: func() int32 { return q.of(e.gate.config.Allowance(tenant).GetQuotas()) },
	}}, err
}

// acquire counts a turn that is under way even beyond the quota, since its commands run whether it waits or not.
func (e *entrant) acquire(ctx context.Context, need capacity, waiting func(string)) (release func(), _ error) {
	if e.turn.UnderWay {
		return e.gate.config.Shares.Hold(need.Need), nil
	}
	return e.gate.config.Shares.Acquire(ctx, need.Need, func() {
		waiting(fmt.Sprintf("the tenant has all the %s that its quota allows (%d)", need.name, need.Capacity))
	})
}
