// Package ledger keeps requests within the budgets that several of them share.
//
// What an account has spent and reserved is in Postgres, where a thread's own commits post it. So that
// those commits need no common lock, a node first moves a part of what the account has free into a purse,
// under the account's lock, and then reserves from the purse in memory. A purse counts in full until it is
// closed, and a commit that draws on a closed one fails. So spent, reserved and purses together never
// exceed a limit, whichever nodes die or freeze.
package ledger

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/spend"
)

const (
	// purseLifetime is how long a node keeps from the others what it may not need.
	purseLifetime = time.Second
	// PurseAbandoned is the age at which any node may close a purse.
	PurseAbandoned = 10 * purseLifetime
	// purseShare is the part of what is free that a purse takes, beyond its first request.
	purseShare = 8
	tidyEvery  = 100 * time.Millisecond
)

// An Account is a tenant's or, if it has a root, that of one thread together with those that work for it.
type Account struct{ Tenant, Root uuid.UUID }

// A Budget bounds an account.
type Budget struct {
	Account
	Limit spend.Limit
	// Period is for a tenant's. A thread's never starts again.
	Period spindlev1.BudgetPeriod
}

// A Balance is where an account stands in its current period.
type Balance struct {
	Spent, Reserved, InPurses spend.Amount
	// Start and End are zero for a period that has none.
	Start, End time.Time
}

// A Table holds the accounts.
type Table interface {
	// OpenPurse closes some of an account's purses and those that are abandoned, and then opens one of
	// the size that the balance calls for, unless that is zero. It goes on through an outage until ctx ends.
	OpenPurse(ctx context.Context, budget Budget, closing []uuid.UUID, size func(Balance) spend.Amount) (uuid.UUID, error)
	ClosePurses(ctx context.Context, ids []uuid.UUID) error
}

// A Ledger is one node's way to the accounts. It is safe for concurrent use.
type Ledger struct {
	table Table

	mu      sync.Mutex
	wallets map[Account]*wallet
}

// A wallet is all that the node has of one account.
type wallet struct {
	// drawing lets one claim at a time draw on the account, and line orders those that have found it crowded.
	drawing, line *semaphore.Weighted

	// The ledger's mutex guards these.
	purses          []*purse
	claims, waiting int
}

type purse struct {
	id     uuid.UUID
	budget Budget
	opened time.Time

	// The ledger's mutex guards these. Nothing is left in a purse that is to be closed.
	left spend.Amount
	// uncommitted counts the reservations that need it open.
	uncommitted int
}

// New returns a ledger, which gives back what it has not used only while it runs.
func New(table Table) *Ledger { return &Ledger{table: table, wallets: map[Account]*wallet{}} }

// Run closes purses that are old or empty, until ctx ends.
func (l *Ledger) Run(ctx context.Context) {
	chore.Every(ctx, tidyEvery, func() { l.tidy(ctx, purseLifetime) })
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), purseLifetime)
	defer cancel()
	l.tidy(ctx, 0)
}

func (l *Ledger) tidy(ctx context.Context, lifetime time.Duration) {
	var closing []uuid.UUID
	l.mu.Lock()
	for account, w := range l.wallets {
		if closing = append(closing, w.retire(lifetime)...); len(w.purses) == 0 && w.claims == 0 {
			delete(l.wallets, account)
		}
	}
	l.mu.Unlock()
	if len(closing) > 0 {
		ctx, cancel := context.WithTimeout(ctx, PurseAbandoned)
		defer cancel()
		_ = l.table.ClosePurses(ctx, closing) // They come to count as abandoned.
	}
}

// retire empties the purses that have reached an age, and hands over the empty ones that no commit needs.
func (w *wallet) retire(lifetime time.Duration) (closing []uuid.UUID) {
	w.purses = slices.DeleteFunc(w.purses, func(p *purse) bool {
		if time.Since(p.opened) >= lifetime {
			p.left = spend.Amount{}
		}
		done := p.left.Tokens == 0 && p.uncommitted == 0
		if done {
			closing = append(closing, p.id)
		}
		return done
	})
	return closing
}

// draw takes a quote's bound from a purse, with less output if the budget has no more. It reports
// no purse if the budget could pay, but not until others have settled.
func (l *Ledger) draw(ctx context.Context, w *wallet, budget Budget, quote spend.Quote) (*purse, spend.Quote, error) {
	if w.drawing.Acquire(ctx, 1) != nil {
		return nil, quote, context.Cause(ctx)
	}
	defer w.drawing.Release(1)
	l.mu.Lock()
	for _, p := range w.purses {
		if most := quote.Most(); p.budget == budget && p.left.Covers(most) {
			p.left, p.uncommitted = p.left.Minus(most), p.uncommitted+1
			l.mu.Unlock()
			return p, quote, nil
		}
	}
	closing := w.retire(0)
	l.mu.Unlock()

	var offered offer
	id, err := l.table.OpenPurse(ctx, budget, closing, func(balance Balance) spend.Amount {
		offered = budget.offer(balance, quote)
		return offered.purse
	})
	if err != nil {
		return nil, quote, err
	} else if offered.purse == (spend.Amount{}) {
		return nil, quote, offered.refusal
	}
	p := &purse{id: id, budget: budget, opened: time.Now(), left: offered.purse.Minus(offered.quote.Most()), uncommitted: 1}
	l.mu.Lock()
	defer l.mu.Unlock()
	w.purses = append(w.purses, p)
	return p, offered.quote, nil
}

// An offer is a budget's answer to a quote. One with neither a purse nor a refusal says to wait.
type offer struct {
	quote   spend.Quote
	purse   spend.Amount
	refusal error
}

// offer shortens an output only for what has been spent. What others have reserved mostly comes back, and is worth waiting for.
func (b Budget) offer(balance Balance, wanted spend.Quote) offer {
	quote, affordable := wanted.Within(b.Limit.Left(balance.Spent))
	if !affordable {
		return offer{refusal: &ExceededError{Budget: b, Balance: balance, Need: quote.Most()}}
	}
	need, free := quote.Most(), b.Limit.Left(balance.Spent.Plus(balance.Reserved).Plus(balance.InPurses))
	switch spare := free.Minus(need).Part(purseShare); {
	case !free.Covers(need):
		return offer{}
	case spare.Covers(need):
		return offer{quote: quote, purse: need.Plus(spare)}
	default:
		return offer{quote: quote, purse: need}
	}
}

// An ExceededError reports a budget that cannot pay for a request, however long that waits.
type ExceededError struct {
	Budget
	Balance
	Need spend.Amount
}

func (e *ExceededError) Error() string { return e.Limit.Shortfall(e.Spent, e.Need) }
