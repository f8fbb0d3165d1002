package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/spend"
)

// The first in a line asks again ever more seldom.
const (
	firstPause   = 5 * time.Millisecond
	longestPause = 200 * time.Millisecond
)

// ErrCrowded reports that a budget can pay for a request once others have settled.
var ErrCrowded = errors.New("other requests have reserved what the budget has left")

// A Claim is one request's attempts to reserve. It is not safe for concurrent use, and must be closed.
type Claim struct {
	ledger  *Ledger
	budgets []Budget
	wallets []*wallet
	purses  []*purse
	// crowded had no room at the last attempt, and the claim is at the head of leading's line.
	crowded, leading *wallet
	pause            time.Duration
}

// Claim starts on a request that all the budgets must pay for.
func (l *Ledger) Claim(budgets ...Budget) *Claim {
	c := &Claim{ledger: l, budgets: budgets}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, budget := range budgets {
		w := l.wallets[budget.Account]
		if w == nil {
			w = &wallet{drawing: semaphore.NewWeighted(1), line: semaphore.NewWeighted(1)}
			l.wallets[budget.Account] = w
		}
		w.claims++
		c.wallets = append(c.wallets, w)
	}
	return c
}

// A Grant is what a commit may post as reserved, until its claim is closed.
type Grant struct {
	spend.Quote
	Purses []uuid.UUID
	// Shortened is the last budget that left less output than was asked for, if one did.
	Shortened *Budget
}

// Try fails with ErrCrowded, after which it is worth waiting, or with an *ExceededError.
func (c *Claim) Try(ctx context.Context, quote spend.Quote) (Grant, error) {
	grant := Grant{Quote: quote}
	for i, w := range c.wallets {
		if c.crowded = w; c.behindOthers(w) {
			return Grant{}, ErrCrowded
		}
		p, paid, err := c.ledger.draw(ctx, w, c.budgets[i], grant.Quote)
		if err != nil {
			return Grant{}, err
		} else if p == nil {
			return Grant{}, ErrCrowded
		}
		if paid.Output < grant.Output {
			grant.Shortened = &c.budgets[i]
		}
		c.purses, grant.Quote, grant.Purses = append(c.purses, p), paid, append(grant.Purses, p.id)
	}
	return grant, nil
}

// behindOthers keeps small requests from passing a large one for ever.
func (c *Claim) behindOthers(w *wallet) bool {
	c.ledger.mu.Lock()
	defer c.ledger.mu.Unlock()
	return c.leading == nil && w.waiting > 0
}

// Wait returns when another attempt is due. Of a node's claims on one account, only the first makes any.
func (c *Claim) Wait(ctx context.Context) error {
	c.dropPurses()
	if w := c.crowded; w != c.leading {
		c.leaveLine()
		c.locked(func() { w.waiting++ })
		if w.line.Acquire(ctx, 1) != nil {
			c.locked(func() { w.waiting-- })
			return context.Cause(ctx)
		}
		c.leading, c.pause = w, firstPause
		return nil
	}
	pause := c.pause
	c.pause = min(2*pause, longestPause)
	return chore.Sleep(ctx, pause)
}

// Close follows the commit of the grant, if there is one. It may be repeated.
func (c *Claim) Close() {
	c.dropPurses()
	c.leaveLine()
	c.locked(func() {
		for _, w := range c.wallets {
			w.claims--
		}
	})
	c.wallets = nil
}

func (c *Claim) dropPurses() {
	c.locked(func() {
		for _, p := range c.purses {
			p.uncommitted--
		}
	})
	c.purses = nil
}

func (c *Claim) leaveLine() {
	if w := c.leading; w != nil {
		c.locked(func() { w.waiting-- })
		w.line.Release(1)
		c.leading = nil
	}
}

func (c *Claim) locked(change func()) {
	c.ledger.mu.Lock()
	defer c.ledger.mu.Unlock()
	change()
}
