package thread

import (
	"slices"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/spend"
)

// RememberedReviews is how many of a turn's reviews are kept once they have ended.
const RememberedReviews = 50

// Errand returns what the thread is for, or nil unless Spindle runs it for itself.
func (s *State) Errand() *spindlev1.Errand { return s.summary.GetErrand() }

// Payer returns the thread whose budget pays for this one, given its place in a tree and its errand. Either may be nil.
func (k Key) Payer(place *spindlev1.SubAgent, errand *spindlev1.Errand) Key {
	if root := errand.GetRootThreadId(); root != "" {
		return Key{Tenant: k.Tenant}.Relative(root)
	}
	return k.Root(place)
}

// WithErrands returns what counts against the turn's own budget.
func (s *Spending) WithErrands() spend.Amount { return s.Spent.Plus(s.onErrands) }

// ChargeErrand counts what an errand has cost against the running turn's budget, unless an earlier owner has.
func (l *Log) ChargeErrand(charge *spindlev1.ErrandCharged) {
	if l.Turn != nil && !slices.Contains(l.Turn.chargedErrands, charge.GetErrandId()) {
		l.Add(&spindlev1.Event{Kind: &spindlev1.Event_ErrandCharged{ErrandCharged: charge}})
	}
}

// Review returns the start or the end of a question's review, or nil.
func (t *Turn) Review(questionID string) *spindlev1.ApprovalReview {
	if i := t.review(questionID); i >= 0 {
		return t.Reviews[i]
	}
	return nil
}

func (t *Turn) review(questionID string) int {
	return slices.IndexFunc(t.Reviews, func(review *spindlev1.ApprovalReview) bool { return review.GetQuestion().GetId() == questionID })
}

func (t *Turn) applyToErrands(event *spindlev1.Event) {
	switch kind := event.GetKind().(type) {
	case *spindlev1.Event_ErrandCharged:
		t.chargedErrands = append(t.chargedErrands, kind.ErrandCharged.GetErrandId())
		t.Spending.onErrands = t.Spending.onErrands.Plus(spend.FromProto(kind.ErrandCharged.GetSpend()))
	case *spindlev1.Event_ApprovalReviewed:
		if i := t.review(kind.ApprovalReviewed.GetQuestion().GetId()); i >= 0 {
			t.Reviews = slices.Delete(t.Reviews, i, i+1)
		}
		if t.Reviews = append(t.Reviews, kind.ApprovalReviewed); len(t.Reviews) > RememberedReviews && t.Reviews[0].GetEndTime() != nil {
			t.Reviews = t.Reviews[1:]
		}
	}
}
