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

func (s *Store) listThreads(ctx context.Context, tenant uuid.UUID, filter ThreadFilter) ([]db.OrchestratorThread, error) {
	p := db.ListLabelledThreadsByUpdateParams{
		TenantID: tenant, Labels: make([][]byte, len(filter.Labels)), States: stateNumbers(filter.States...), Search: searchable(filter.Search),
		BeforeID: cmp.Or(filter.Before, uuid.Max), BeforeTime: cmp.Or(filter.BeforeTime, time.Now().AddDate(100, 0, 0)), MaxRows: filter.Limit,
	}
	for i, label := range filter.Labels {
		p.Labels[i] = []byte(label)
	}
	switch {
	case len(p.Labels) > 0:
		return s.listLabelled(ctx, p, filter.ByUpdate)
	case filter.ByUpdate:
		return s.listRecent(ctx, p, p.MaxRows)
	default:
		return s.queries.ListThreads(ctx, db.ListThreadsParams{TenantID: tenant, BeforeID: p.BeforeID, States: p.States, Search: p.Search, MaxRows: p.MaxRows})
	}
}

func (s *Store) listRecent(ctx context.Context, p db.ListLabelledThreadsByUpdateParams, looked int32) ([]db.OrchestratorThread, error) {
	return s.queries.ListThreadsByUpdate(ctx, db.ListThreadsByUpdateParams{
		TenantID: p.TenantID, Labels: p.Labels, States: p.States, Search: p.Search, BeforeID: p.BeforeID, BeforeTime: p.BeforeTime, MaxRows: p.MaxRows, MaxLooked: looked,
	})
}

// listLabelled goes through the threads that have the rarest of the labels. No index has those in the order of their
// updates, so for that it first looks whether recent threads fill the page, as they do if the labels are common.
func (s *Store) listLabelled(ctx context.Context, p db.ListLabelledThreadsByUpdateParams, byUpdate bool) (rows []db.OrchestratorThread, err error) {
	if byUpdate && len(p.Search) == 0 {
		if rows, err = s.listRecent(ctx, p, lookedPerListed*p.MaxRows); err != nil || len(rows) == int(p.MaxRows) {
			return rows, err
		}
	}
	if p.LeadingLabel = p.Labels[0]; len(p.Labels) > 1 {
		p.LeadingLabel, err = s.queries.GetRarestLabel(ctx, db.GetRarestLabelParams{TenantID: p.TenantID, Labels: p.Labels, MaxCounted: lookedPerListed * p.MaxRows})
		if err != nil {
			return nil, err
		}
	}
	if byUpdate {
		return s.queries.ListLabelledThreadsByUpdate(ctx, p)
	}
	return s.queries.ListLabelledThreads(ctx, db.ListLabelledThreadsParams{
		TenantID: p.TenantID, LeadingLabel: p.LeadingLabel, Labels: p.Labels, BeforeID: p.BeforeID, States: p.States, Search: p.Search, MaxRows: p.MaxRows,
	})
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
