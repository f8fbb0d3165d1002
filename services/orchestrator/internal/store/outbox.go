package store

import (
	"context"

	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
)

// A Fact is an encoded spindle.v1.TurnFact that waits in the outbox.
type Fact = db.OrchestratorOutbox

// FactsWritten signals that this node has committed facts since the last signal.
func (s *Store) FactsWritten() <-chan struct{} { return s.factsWritten }

// RelayFacts hands up to limit facts to publish, and forgets them only if that
// succeeds. It returns their number. Nodes that relay at once get different facts.
func (s *Store) RelayFacts(ctx context.Context, limit int32, publish func([]Fact) error) (relayed int32, err error) {
	err = s.inTransaction(ctx, func(queries *db.Queries) error {
		facts, err := queries.TakeFacts(ctx, limit)
		if err != nil || len(facts) == 0 {
			return err
		}
		relayed = int32(len(facts))
		return publish(facts)
	})
	return relayed, wrap("relay facts", err)
}
