package store

import (
	"context"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
)

const (
	// Only a thread's summary says whether it has a question, which spares each commit a column. So an inbox reads those of busy threads.
	inboxRowsPerRead  = 200
	inboxReadsPerPage = 50
)

// Inbox returns a page of a tenant's threads that have a question, in the order of their ids, and the next page's cursor or zero.
func (s *Store) Inbox(ctx context.Context, tenant, after uuid.UUID, size int32) (asking []*spindlev1.Thread, next uuid.UUID, _ error) {
	bytes := 0
	for range inboxReadsPerPage {
		rows, err := s.queries.ListBusyThreads(ctx, db.ListBusyThreadsParams{TenantID: tenant, AfterID: after, MaxRows: inboxRowsPerRead})
		if err != nil {
			return nil, uuid.Nil, wrap("list busy threads", err)
		}
		for _, row := range rows {
			summary, err := decodeThread(row)
			if err != nil {
				return nil, uuid.Nil, err
			}
			if len(summary.GetQuestions()) > 0 && !row.Internal && !row.Ephemeral {
				if len(asking) == int(size) || bytes >= PageBytes {
					return asking, after, nil
				}
				asking, bytes = append(asking, summary), bytes+len(row.Summary)
			}
			after = row.ID
		}
		if len(rows) < inboxRowsPerRead {
			return asking, uuid.Nil, nil
		}
	}
	return asking, after, nil
}
