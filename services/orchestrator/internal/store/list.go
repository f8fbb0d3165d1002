package store

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const expiredPerSweep = 1000

// A ThreadFilter selects a page of a tenant's threads.
type ThreadFilter struct {
	Labels   []string // Each is name=value.
	States   []spindlev1.ThreadState
	Search   string
	ByUpdate bool
	// Before and BeforeTime are the id and update time of the previous page's last thread, or zero for the first page.
	Before     uuid.UUID
	BeforeTime time.Time
	Limit      int32
}

// Threads lists a tenant's threads, newest first.
func (s *Store) Threads(ctx context.Context, tenant uuid.UUID, filter ThreadFilter) ([]*spindlev1.Thread, error) {
	rows, err := s.listThreads(ctx, tenant, filter)
	if err != nil {
		return nil, wrap("list threads", err)
	}
	return decodeAll(rows, decodeThread)
}

func (s *Store) listThreads(ctx context.Context, tenant uuid.UUID, filter ThreadFilter) ([]db.OrchestratorThread, error) {
	before, search := cmp.Or(filter.Before, uuid.Max), searchable(filter.Search)
	states := make([]int16, len(filter.States))
	for i, state := range filter.States {
		states[i] = int16(state)
	}
	labels := make([][]byte, len(filter.Labels))
	for i, label := range filter.Labels {
		labels[i] = []byte(label)
	}
	switch {
	case filter.ByUpdate:
		return s.queries.ListThreadsByUpdate(ctx, db.ListThreadsByUpdateParams{
			TenantID: tenant, Labels: labels, States: states, Search: search, MaxRows: filter.Limit,
			BeforeID: before, BeforeTime: cmp.Or(filter.BeforeTime, time.Now().AddDate(100, 0, 0)),
		})
	case len(labels) > 0:
		return s.queries.ListLabelledThreads(ctx, db.ListLabelledThreadsParams{
			TenantID: tenant, FirstLabel: labels[0], OtherLabels: labels[1:], BeforeID: before, States: states, Search: search, MaxRows: filter.Limit,
		})
	default:
		return s.queries.ListThreads(ctx, db.ListThreadsParams{TenantID: tenant, BeforeID: before, States: states, Search: search, MaxRows: filter.Limit})
	}
}

func searchable(text string) []byte { return []byte(strings.ToLower(text)) }

// Expired lists some of the ephemeral threads that have been idle for longer than age.
func (s *Store) Expired(ctx context.Context, age time.Duration) ([]thread.Key, error) {
	rows, err := s.queries.ListExpiredThreads(ctx, db.ListExpiredThreadsParams{AgeSeconds: age.Seconds(), MaxRows: expiredPerSweep})
	return threadKeys(rows), wrap("list expired threads", err)
}

type keyRow = struct {
	TenantID uuid.UUID
	ID       uuid.UUID
	Internal bool
}

func threadKeys[Row ~keyRow](rows []Row) []thread.Key {
	keys := make([]thread.Key, len(rows))
	for i, row := range rows {
		keys[i] = thread.Key{Tenant: keyRow(row).TenantID, ID: keyRow(row).ID, Internal: keyRow(row).Internal}
	}
	return keys
}
