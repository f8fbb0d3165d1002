package store

import (
	"context"
	"time"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/ledger"
	"github.com/spindle/spindle/services/orchestrator/internal/spend"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
)

// A period has Postgres's name for it, and its length.
type period struct {
	name         string
	months, days int
}

func periodOf(budget ledger.Budget) period {
	switch {
	case budget.Root != uuid.Nil || budget.Period == spindlev1.BudgetPeriod_BUDGET_PERIOD_TOTAL:
		return period{name: "millennium"}
	case budget.Period == spindlev1.BudgetPeriod_BUDGET_PERIOD_DAY:
		return period{name: "day", days: 1}
	case budget.Period == spindlev1.BudgetPeriod_BUDGET_PERIOD_WEEK:
		return period{name: "week", days: 7}
	default:
		return period{name: "month", months: 1}
	}
}

// Balance returns where a budget's account stands.
func (s *Store) Balance(ctx context.Context, budget ledger.Budget) (ledger.Balance, error) {
	balance, err := readBalance(ctx, s.queries, budget)
	return balance, wrap("read a budget's balance", err)
}

func readBalance(ctx context.Context, queries *db.Queries, budget ledger.Budget) (ledger.Balance, error) {
	p := periodOf(budget)
	row, err := queries.GetBalance(ctx, db.GetBalanceParams{TenantID: budget.Tenant, RootID: budget.Root, OfTenant: budget.Root == uuid.Nil, Period: p.name})
	balance := ledger.Balance{
		Spent:    spend.Amount{Tokens: row.Tokens, NanoUSD: row.NanoUsd},
		Reserved: spend.Amount{Tokens: row.ReservedTokens, NanoUSD: row.ReservedNanoUsd},
		InPurses: spend.Amount{Tokens: row.PurseTokens, NanoUSD: row.PurseNanoUsd},
	}
	if p.months+p.days > 0 {
		balance.Start = row.Start.In(time.UTC)
		balance.End = balance.Start.AddDate(0, p.months, p.days)
	}
	return balance, err
}

// OpenPurse is part of ledger.Table.
func (s *Store) OpenPurse(ctx context.Context, budget ledger.Budget, closing []uuid.UUID, size func(ledger.Balance) spend.Amount) (uuid.UUID, error) {
	id := uuid.New()
	closing = append(closing, id) // An attempt whose answer was lost may have opened it.
	return id, s.persist(ctx, "draw on a budget", func(ctx context.Context) error {
		return s.inTransaction(ctx, func(queries *db.Queries) error {
			if err := queries.LockAccount(ctx, budget.Tenant.String()+budget.Root.String()); err != nil {
				return err
			}
			if err := closePurses(ctx, queries, closing); err != nil {
				return err
			}
			balance, err := readBalance(ctx, queries, budget)
			if err != nil {
				return err
			}
			amount := size(balance)
			if amount == (spend.Amount{}) {
				return nil
			}
			return queries.InsertPurse(ctx, db.InsertPurseParams{ID: id, TenantID: budget.Tenant, RootID: budget.Root, Tokens: amount.Tokens, NanoUsd: amount.NanoUSD})
		})
	})
}

// ClosePurses is part of ledger.Table.
func (s *Store) ClosePurses(ctx context.Context, ids []uuid.UUID) error {
	return wrap("close purses", closePurses(ctx, s.queries, ids))
}

func closePurses(ctx context.Context, queries *db.Queries, ids []uuid.UUID) error {
	return queries.ClosePurses(ctx, db.ClosePursesParams{Ids: ids, AbandonedSeconds: ledger.PurseAbandoned.Seconds()})
}
