package store

import (
	"context"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/share"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const questionsDuePerSweep = 1000

// LiveNodes lists the orchestrators, this one included, with the one that has held its lease the longest first.
func (s *Store) LiveNodes(ctx context.Context) ([]share.Node, error) {
	rows, err := s.queries.ListLiveNodes(ctx, db.ListLiveNodesParams{Node: s.node, LeaseSeconds: s.lease.Seconds()})
	nodes := make([]share.Node, len(rows))
	for i, row := range rows {
		nodes[i] = share.Node{ID: row.ID.String(), Address: row.Address, Self: row.ID == s.node}
	}
	return nodes, wrap("list live nodes", err)
}

// StoredBytes returns the size of a tenant's logs, blobs and checkpoints. It reads a row for each thread, blob and checkpoint.
func (s *Store) StoredBytes(ctx context.Context, tenant uuid.UUID) (int64, error) {
	size, err := s.queries.MeasureStorage(ctx, tenant)
	return size, wrap("measure storage", err)
}

// Activity returns a tenant's usage with only its turns and sandboxes counted.
func (s *Store) Activity(ctx context.Context, tenant uuid.UUID) (*spindlev1.TenantUsage, error) {
	row, err := s.queries.CountTurns(ctx, tenant)
	return &spindlev1.TenantUsage{RunningTurns: row.Running, QueuedTurns: row.Queued, Sandboxes: row.Sandboxes}, wrap("count turns", err)
}

// QuestionsDue returns some of the threads with a question that has expired, of those that no other live node owns.
func (s *Store) QuestionsDue(ctx context.Context) ([]thread.Key, error) {
	rows, err := s.queries.ListThreadsWithQuestionsDue(ctx, db.ListThreadsWithQuestionsDueParams{
		Node: s.node, LeaseSeconds: s.lease.Seconds(), MaxRows: questionsDuePerSweep,
	})
	return threadKeys(rows), wrap("list expired questions", err)
}
