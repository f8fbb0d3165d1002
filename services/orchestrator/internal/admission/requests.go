package admission

import (
	"context"
	"errors"
	"fmt"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/ledger"
	"github.com/spindle/spindle/services/orchestrator/internal/share"
)

// admitRequest gets a request its part of the model's capacity, and then its reservation. One that must wait
// for a budget gives the capacity back meanwhile, so that one tenant's budget never idles the others' model.
func (g *Gate) admitRequest(ctx context.Context, turn *extension.Turn, request extension.Request) (extension.Pass, error) {
	for {
		if p, err := g.tryRequest(ctx, turn, request); !errors.Is(err, errPausedMeanwhile) {
			return p, err
		}
	}
}

func (g *Gate) tryRequest(ctx context.Context, turn *extension.Turn, request extension.Request) (_ extension.Pass, err error) {
	tenant, err := g.unpaused(ctx, turn, false)
	if err != nil {
		return nil, err
	}
	ofRoot, err := g.rootLimits(ctx, turn, request)
	if err != nil {
		return nil, err
	}
	p := &pass{model: request.Model}
	capacities := capacitiesFor(request, partyOf(turn, tenant.GetAllowance()))
	if budgets := sharedBudgets(turn, tenant, ofRoot); len(budgets) > 0 || turnLimit(turn).Binds() {
		if p.bill, err = g.openBill(turn, budgets, request); err != nil {
			return nil, err
		}
	} else if len(capacities) == 0 {
		return p, nil
	}
	if err := g.await(ctx, turn, p, capacities); err != nil {
		p.Recorded()
		p.Return()
		return nil, err
	}
	return p, nil
}

func (g *Gate) await(ctx context.Context, turn *extension.Turn, p *pass, capacities []capacity) error {
	ctx, cancel := context.WithTimeoutCause(ctx, maxWait, errWaitedTooLong)
	defer cancel()
	var waiting wait
	defer waiting.end(turn.Journal.Stage)
	for crowded := false; ; crowded = true {
		for _, c := range capacities {
			release, err := g.config.Shares.Acquire(ctx, c.Need, func() {
				if !crowded { // Or each attempt would add to the log.
					waiting.begin(turn, &spindlev1.ShareWait{Reason: fmt.Sprintf("%s has all the requests that it takes at once", c.name)})
				}
			})
			if err != nil {
				return err
			}
			p.capacities = append(p.capacities, release)
		}
		if tenant, _ := g.tenant(ctx, turn); tenant.GetPause() != nil { // One that cannot be read now was not paused before the wait.
			return errPausedMeanwhile
		}
		err := p.bill.reserve(ctx)
		if !errors.Is(err, ledger.ErrCrowded) {
			return err
		}
		p.Return()
		waiting.begin(turn, &spindlev1.ShareWait{Reason: err.Error()})
		if err := p.bill.claim.Wait(ctx); err != nil {
			return err
		}
	}
}

// A capacity is a need, with what people call its pool.
type capacity struct {
	share.Need
	name string
}

// capacitiesFor has the narrower first, so that waiting for one model holds up none of the provider's others.
func capacitiesFor(request extension.Request, party share.Party) (capacities []capacity) {
	model := request.Model
	if most := model.GetMaxConcurrentRequests(); most > 0 {
		pool := fmt.Sprintf("models/%q/%s", model.GetProvider(), model.GetName())
		capacities = append(capacities, capacity{share.Need{Party: party, Pool: pool, Capacity: most}, "the model " + model.GetName()})
	}
	if most := model.GetProviderMaxConcurrentRequests(); most > 0 {
		capacities = append(capacities, capacity{share.Need{Party: party, Pool: "providers/" + model.GetProvider(), Capacity: most}, "the provider " + model.GetProvider()})
	}
	return capacities
}
