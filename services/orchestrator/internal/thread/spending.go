package thread

import (
	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/spend"
)

// stepsPerPosting is how often a turn without a budget posts. Doing so in every step would make a node's commits queue for their tenant's row.
const stepsPerPosting = 4

// Spending is what a turn has been charged.
type Spending struct {
	Spent spend.Amount
	// Reservation is that of the request under way, if a budget bounds it.
	Reservation *spindlev1.SpendReserved
	// posted is the part of Spent that the ledger has. Without a budget, it lags by a few steps.
	posted spend.Amount
	// onErrands is what its errands have cost, which they post themselves.
	onErrands spend.Amount
}

// A Posting is what a commit changes in the accounts of its tenant and of its root thread.
type Posting struct {
	Root            uuid.UUID
	Spent, Reserved spend.Amount
	// Purses must still be open, or the commit fails.
	Purses []uuid.UUID
}

// Lags reports whether the ledger lacks some of what has been spent.
func (s *Spending) Lags() bool { return s.posted != s.Spent }

func (s *Spending) reserved() spend.Amount { return spend.FromProto(s.Reservation.GetMost()) }

func (s *Spending) apply(event *spindlev1.Event, step int32) {
	switch kind := event.GetKind().(type) {
	case *spindlev1.Event_SpendReserved:
		s.settle(nil)
		s.Reservation, s.posted = kind.SpendReserved, s.Spent
	case *spindlev1.Event_StepCompleted:
		if s.settle(kind.StepCompleted.GetUsage()); step%stepsPerPosting == 0 {
			s.posted = s.Spent
		}
	case *spindlev1.Event_UsageReported:
		s.settle(kind.UsageReported)
	case *spindlev1.Event_StepRetried:
		s.settle(nil)
	case *spindlev1.Event_TurnSuspended, *spindlev1.Event_TurnResumed:
		s.settle(nil)
		s.posted = s.Spent
	}
}

// settle charges a request its usage or, if it reported none, its reservation.
func (s *Spending) settle(usage *spindlev1.Usage) {
	charge := s.reserved()
	if usage != nil {
		charge = spend.Of(usage)
	}
	if s.Spent = s.Spent.Plus(charge); s.Reservation != nil {
		s.Reservation, s.posted = nil, s.Spent
	}
}

// Reserve sets aside the most that the running turn's next request can cost, out of some purses.
func (l *Log) Reserve(reservation *spindlev1.SpendReserved, purses []uuid.UUID) {
	l.Add(&spindlev1.Event{Kind: &spindlev1.Event_SpendReserved{SpendReserved: reservation}})
	l.batch.Posting.Purses = append(l.batch.Posting.Purses, purses...)
}

// PostSpending has the next commit bring the ledger up to date, by a reservation of nothing.
func (l *Log) PostSpending() { l.Reserve(&spindlev1.SpendReserved{}, nil) }

// posting makes a change, and has the next commit post what that does to a turn's spending. The turn may be nil.
func (l *Log) posting(turn *Turn, change func()) {
	if turn == nil {
		change()
		return
	}
	before, p := turn.Spending, &l.batch.Posting
	change()
	p.Root = l.key.Payer(l.SubAgent(), l.Errand()).ID
	p.Spent = p.Spent.Plus(turn.Spending.posted).Minus(before.posted)
	p.Reserved = p.Reserved.Plus(turn.Spending.reserved()).Minus(before.reserved())
}

// closeSpending posts all that a turn has been charged, and returns that.
func (l *Log) closeSpending(turn *Turn) *spindlev1.Spend {
	l.posting(turn, func() {
		turn.Spending.settle(nil)
		turn.Spending.posted = turn.Spending.Spent
	})
	return turn.Spending.Spent.Proto()
}
