package admission

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/ledger"
	"github.com/spindle/spindle/services/orchestrator/internal/spend"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// usualOutputTokens bounds the response of a model that has no limit of its own.
const usualOutputTokens = 32_768

// TenantBudget returns a tenant's budget, which may bind nothing.
func TenantBudget(tenant uuid.UUID, allowance *spindlev1.Allowance) ledger.Budget {
	given := allowance.GetBudget()
	return ledger.Budget{Account: ledger.Account{Tenant: tenant}, Limit: spend.NewLimit(given.GetTokens(), given.GetUsd()), Period: given.GetPeriod()}
}

// ThreadBudget returns the budget that some layers of settings give a thread and its sub-agents together, which may bind nothing.
func ThreadBudget(root thread.Key, layers ...*spindlev1.Limits) ledger.Budget {
	budget := ledger.Budget{Account: ledger.Account{Tenant: root.Tenant, Root: root.ID}}
	for _, limits := range layers {
		budget.Limit = budget.Limit.And(spend.NewLimit(limits.GetThreadTokens(), limits.GetThreadUsd()))
	}
	return budget
}

// turnLimit needs no ledger: a turn makes one request at a time, and its log has all that it has spent.
func turnLimit(turn *extension.Turn) spend.Limit {
	return spend.NewLimit(turn.Settings.GetLimits().GetTurnTokens(), turn.Settings.GetLimits().GetTurnUsd())
}

// sharedBudgets returns those that bind. The tenant's policy and the root's own limits may have changed since the turn began.
func sharedBudgets(turn *extension.Turn, tenant *spindlev1.TenantConfiguration, ofRoot *spindlev1.Limits) []ledger.Budget {
	budgets := []ledger.Budget{
		ThreadBudget(turn.Root(), turn.Settings.GetLimits(), tenant.GetPolicy().GetSettings().GetLimits(), ofRoot),
		TenantBudget(turn.Key.Tenant, tenant.GetAllowance()),
	}
	return slices.DeleteFunc(budgets, func(budget ledger.Budget) bool { return !budget.Limit.Binds() })
}

// rootLimits costs a query only for a turn that works for another thread.
func (g *Gate) rootLimits(ctx context.Context, turn *extension.Turn, request extension.Request) (*spindlev1.Limits, error) {
	if turn.Root() != turn.Key {
		return g.config.Limits(ctx, turn.Root())
	}
	return request.ThreadLimits, nil
}

// A payer is whose budget something is, and what to do when that is used up.
type payer struct{ name, remedy string }

var (
	turnPayer   = &payer{"turn", "raise limits.turn_tokens or limits.turn_usd to let a turn go further, and send another message to go on"}
	threadPayer = &payer{"thread", "raise limits.thread_tokens or limits.thread_usd, and send another message to go on"}
	tenantPayer = &payer{"tenant", "send another message to go on once an operator has raised it"}
)

func payerOf(budget ledger.Budget) *payer {
	if budget.Root != uuid.Nil {
		return threadPayer
	}
	return tenantPayer
}

func (p *payer) exceeded(how string) *fault.Turn {
	return &fault.Turn{Code: spindlev1.ErrorCode_ERROR_CODE_BUDGET_EXCEEDED, Budget: p.name, Message: fmt.Sprintf("the %s's budget %s: %s", p.name, how, p.remedy)}
}

// A bill is one request's dealings with the budgets that bound it.
type bill struct {
	quote spend.Quote
	claim *ledger.Claim
	grant ledger.Grant
	// shortenedBy is set if a budget has left the response less room than it would have had.
	shortenedBy *payer
}

// openBill holds a request to its turn's budget, and readies it for the others.
func (g *Gate) openBill(turn *extension.Turn, budgets []ledger.Budget, request extension.Request) (*bill, error) {
	limit, model := turnLimit(turn), request.Model
	countsMoney := limit.NanoUSD > 0 || slices.ContainsFunc(budgets, func(budget ledger.Budget) bool { return budget.Limit.NanoUSD > 0 })
	if countsMoney && model.GetPrices() == nil {
		return nil, fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_CONFIGURATION,
			"a budget in dollars applies, and %s has no prices: choose another model, or have the operator set prices under [model_providers.%s.models.%q]",
			model.GetName(), model.GetProvider(), model.GetName())
	}
	var spending thread.Spending
	err := turn.Journal.Read(func(log *thread.Log) { spending = log.Turn.Spending })
	if err == nil && len(budgets) > 0 && spending.Lags() { // A budget has been set in mid-turn.
		err = turn.Journal.Commit((*thread.Log).PostSpending)
	}
	if err != nil {
		return nil, err
	}
	spent := spending.WithErrands()
	wanted := spend.Quote{Input: request.MostInput, Output: outputTokens(request), Prices: model.GetPrices()}
	quote, affordable := wanted.Within(limit.Left(spent))
	if !affordable {
		return nil, turnPayer.exceeded(limit.Shortfall(spent, quote.Most()))
	}
	b := &bill{quote: quote, claim: g.config.Ledger.Claim(budgets...)}
	if quote.Output < wanted.Output {
		b.shortenedBy = turnPayer
	}
	return b, nil
}

// outputTokens stays within the window, since some servers refuse a request whose limit does not.
func outputTokens(request extension.Request) int64 {
	if own := request.Model.GetMaxOutputTokens(); own > 0 {
		return own
	}
	window := request.Model.GetContextWindow()
	return min(usualOutputTokens, max(window-request.LikelyInput*5/4, window/16, 1))
}

// reserve fails with ledger.ErrCrowded, or with what fails the turn. A nil bill has nothing to reserve.
func (b *bill) reserve(ctx context.Context) (err error) {
	if b == nil {
		return nil
	}
	if b.grant, err = b.claim.Try(ctx, b.quote); b.grant.Shortened != nil {
		b.shortenedBy = payerOf(*b.grant.Shortened)
	}
	exceeded, is := errors.AsType[*ledger.ExceededError](err)
	if !is {
		return err
	}
	failure := payerOf(exceeded.Budget).exceeded(exceeded.Error())
	if !exceeded.End.IsZero() {
		failure.Message += ", or it starts again at " + exceeded.End.Format(time.RFC3339)
	}
	return failure
}
