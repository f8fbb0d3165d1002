package store_test

import (
	"errors"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/spindle/spindle/internal/localpg/pgtest"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/ledger"
	"github.com/spindle/spindle/services/orchestrator/internal/spend"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Run(m)) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startTurn(t *testing.T, s *store.Store, key thread.Key) (*thread.Log, store.Claim) {
	log, reservation := thread.NewLog(key, time.Now), custody.Leftovers{ID: uuid.New(), Tenant: key.Tenant}
	log.Create(&spindlev1.Thread{})
	_, err := log.Submit(thread.Submission{Input: &spindlev1.Input{}})
	check(t, errors.Join(err, s.Reserve(t.Context(), reservation)))
	batch, _ := log.Take()
	claim, err := s.CreateThread(t.Context(), store.NewThread{Key: key, Batch: batch, Reservation: reservation})
	check(t, err)
	return log, claim
}

func TestAFrozenNodeCannotSpendFromAPurseThatAnotherHasClosed(t *testing.T) {
	s, err := store.Open(t.Context(), pgtest.NewDatabase(t), "here", time.Minute, slog.New(slog.DiscardHandler))
	check(t, err)
	defer s.Close()
	budget := ledger.Budget{Account: ledger.Account{Tenant: uuid.New()}, Limit: spend.NewLimit(1500, 0)}
	reserve := func(node *ledger.Ledger) (ledger.Grant, error) {
		return node.Claim(budget).Try(t.Context(), spend.Quote{Input: 900, Output: 100})
	}
	commit := func(grant ledger.Grant) error {
		log, claim := startTurn(t, s, thread.Key{Tenant: budget.Tenant, ID: thread.NewID()})
		log.Reserve(&spindlev1.SpendReserved{Most: grant.Most().Proto()}, grant.Purses)
		batch, _ := log.Take()
		return errors.Join(s.Append(t.Context(), claim, batch), s.Append(t.Context(), claim, batch)) // The second is a retry.
	}
	frozen, other := ledger.New(s), ledger.New(s)
	stale, err := reserve(frozen)
	check(t, err)
	if _, err := reserve(other); !errors.Is(err, ledger.ErrCrowded) {
		t.Fatalf("beside an open purse: %v", err)
	}
	check(t, s.ClosePurses(t.Context(), stale.Purses))
	fresh, err := reserve(other)
	check(t, errors.Join(err, commit(fresh)))
	if err := commit(stale); !errors.Is(err, fault.ErrFenced) {
		t.Errorf("the frozen node's commit: %v", err)
	}
	if balance, err := s.Balance(t.Context(), budget); err != nil || balance.Reserved.Tokens != 1000 {
		t.Errorf("the balance is %+v, %v", balance, err)
	}
}

func TestMergingPastDaysChangesNoBalance(t *testing.T) {
	url := pgtest.NewDatabase(t)
	s, err := store.Open(t.Context(), url, "here", time.Minute, slog.New(slog.DiscardHandler))
	check(t, err)
	defer s.Close()
	conn, err := pgx.Connect(t.Context(), url)
	check(t, err)
	defer conn.Close(t.Context())
	budget := ledger.Budget{Account: ledger.Account{Tenant: uuid.New()}, Period: spindlev1.BudgetPeriod_BUDGET_PERIOD_TOTAL}
	_, err = conn.Exec(t.Context(), `INSERT INTO orchestrator.tenant_spend
		SELECT $1, current_date - 2 - i / 5, i % 5, 10, 20, 1, 2 FROM generate_series(0, 9) i`, budget.Tenant)
	check(t, errors.Join(err, s.Expire(t.Context())))
	var rows int
	check(t, conn.QueryRow(t.Context(), `SELECT count(*) FROM orchestrator.tenant_spend`).Scan(&rows))
	want := ledger.Balance{Spent: spend.Amount{Tokens: 100, NanoUSD: 200}, Reserved: spend.Amount{Tokens: 10, NanoUSD: 20}}
	if balance, err := s.Balance(t.Context(), budget); err != nil || balance != want || rows != 2 {
		t.Errorf("%d rows come to %+v, %v", rows, balance, err)
	}
}
