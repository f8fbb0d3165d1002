package check

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A factAudit matches facts with the turns that ended.
type factAudit struct {
	// unexplained has, by turn, the facts that no log has accounted for yet.
	unexplained map[string][]*spindlev1.TurnFact
	settled     bool
}

func newFactAudit(h History) factAudit {
	a := factAudit{map[string][]*spindlev1.TurnFact{}, h.Settled}
	for _, fact := range h.Facts {
		a.unexplained[fact.GetTurnId()] = append(a.unexplained[fact.GetTurnId()], fact)
	}
	return a
}

func (a factAudit) check(log []*spindlev1.Event, report reporter) {
	for _, event := range log {
		turn := event.GetTurnEnded()
		if turn == nil {
			continue
		}
		switch facts := a.unexplained[turn.GetId()]; {
		case len(facts) > 1, len(facts) == 0 && a.settled:
			report("turn %s has %d", turn.GetId(), len(facts))
		case len(facts) == 1 && (facts[0].GetStatus() != turn.GetStatus() || !proto.Equal(facts[0].GetUsage(), turn.GetUsage())):
			report("that of turn %s does not agree with the log: {%v}", turn.GetId(), facts[0])
		}
		delete(a.unexplained, turn.GetId())
	}
}

func (a factAudit) checkRest(report reporter) {
	for _, id := range slices.Sorted(maps.Keys(a.unexplained)) {
		report("turn %s has one, and no log has its end", id)
	}
}
