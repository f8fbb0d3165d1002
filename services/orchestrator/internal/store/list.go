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

const (
	expiredPerSweep = 1000
	// lookedPerListed bounds, by a page's size, the rows that are read to find out whether a label is common.
	lookedPerListed = 20
)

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

// A listing is a filter as the queries take it.
type listing = db.ListLabelledThreadsByUpdateParams

func (s *Store) listThreads(ctx context.Context, tenant uuid.UUID, filter ThreadFilter) ([]db.OrchestratorThread, error) {
	p := listing{
		TenantID: tenant, Labels: make([][]byte, len(filter.Labels)), States: stateNumbers(filter.States...), Search: searchable(filter.Search),
		BeforeID: cmp.Or(filter.Before, uuid.Max), BeforeTime: cmp.Or(filter.BeforeTime, time.Now().AddDate(100, 0, 0)), MaxRows: filter.Limit,
	}
	for i, label := range filter.Labels {
		p.Labels[i] = []byte(label)
	}
	if len(p.Labels) == 0 {
		return s.listByState(ctx, p, filter.ByUpdate, p.MaxRows)
	}
	return s.listLabelled(ctx, p, filter.ByUpdate)
}

// listByState finds the labels only among the first threads that it has looked at.
func (s *Store) listByState(ctx context.Context, p listing, byUpdate bool, looked int32) ([]db.OrchestratorThread, error) {
	if byUpdate {
		return s.queries.ListThreadsByUpdate(ctx, db.ListThreadsByUpdateParams{
			TenantID: p.TenantID, Labels: p.Labels, States: p.States, Search: p.Search, BeforeID: p.BeforeID, BeforeTime: p.BeforeTime, MaxRows: p.MaxRows, MaxLooked: looked,
		})
	}
	return s.queries.ListThreads(ctx, db.ListThreadsParams{
		TenantID: p.TenantID, Labels: p.Labels, States: p.States, Search: p.Search, BeforeID: p.BeforeID, MaxRows: p.MaxRows, MaxLooked: looked,
	})
}

// listLabelled goes through the threads that are in the states or those that have the rarest label, whichever are fewer.
func (s *Store) listLabelled(ctx context.Context, p listing, byUpdate bool) ([]db.OrchestratorThread, error) {
	many := lookedPerListed * p.MaxRows
	counts, err := s.queries.WeighFilters(ctx, db.WeighFiltersParams{TenantID: p.TenantID, Labels: p.Labels, States: p.States, MaxCounted: many})
	p.LeadingLabel = counts.Label
	switch {
	case err != nil:
		return nil, err
	case counts.InStates < counts.Labelled:
		return s.listByState(ctx, p, byUpdate, many)
	case !byUpdate:
		return s.queries.ListLabelledThreads(ctx, db.ListLabelledThreadsParams{
			TenantID: p.TenantID, LeadingLabel: p.LeadingLabel, Labels: p.Labels, BeforeID: p.BeforeID, States: p.States, Search: p.Search, MaxRows: p.MaxRows,
		})
	case counts.Labelled == int64(many): // No index has them in this order, but the recent threads may well fill the page.
		if rows, err := s.listByState(ctx, p, byUpdate, many); err != nil || len(rows) == int(p.MaxRows) {
			return rows, err
		}
	}
	return s.queries.ListLabelledThreadsByUpdate(ctx, p)
}

func stateNumbers(states ...spindlev1.ThreadState) []int16 {
	numbers := make([]int16, len(states))
	for i, state := range states {
		numbers[i] = int16(state)
	}
	return numbers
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
