package store

import (
	"context"
	"math"
	"slices"

	"github.com/google/uuid"

	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// endless is where a thread's own segment ends. One more than it is still a number.
const endless = math.MaxInt64 - 1

// A Lineage says where a thread's events are stored: with its ancestors, oldest
// first, and then with itself. A fork copies none of them.
type Lineage []segment

// A segment is the events in (after, through] of one thread.
type segment struct {
	thread         uuid.UUID
	after, through int64
}

// Lineage returns a thread's lineage, whether or not the thread exists.
func (s *Store) Lineage(ctx context.Context, key thread.Key) (Lineage, error) {
	return readLineage(ctx, s.queries, key)
}

func readLineage(ctx context.Context, queries *db.Queries, key thread.Key) (lineage Lineage, _ error) {
	ancestors, err := queries.ListAncestors(ctx, db.ListAncestorsParams{TenantID: key.Tenant, ThreadID: key.ID})
	if err != nil {
		return nil, wrap("read a thread's ancestors", err)
	}
	after := int64(0)
	for _, ancestor := range ancestors {
		lineage, after = append(lineage, segment{ancestor.AncestorID, after, ancestor.ThroughSeq}), ancestor.ThroughSeq
	}
	return append(lineage, segment{key.ID, after, endless}), nil
}

// history returns the part of a lineage that is the thread's past as of an event: all up to that, less what reverts had dropped.
func (s *Store) history(ctx context.Context, key thread.Key, through int64) (history Lineage, _ error) {
	lineage, err := s.Lineage(ctx, key)
	if err != nil {
		return nil, err
	}
	params := db.ListRevertsParams{TenantID: key.Tenant}
	for _, in := range lineage {
		params.ThreadIds = append(params.ThreadIds, in.thread)
	}
	reverts, err := s.queries.ListReverts(ctx, params)
	for _, revert := range reverts { // Newest first.
		if revert.Seq <= through && lineage.holding(revert.Seq).thread == revert.ThreadID {
			history, through = append(lineage.between(revert.Seq-1, through), history...), revert.ThroughSeq
		}
	}
	return append(lineage.between(0, through), history...), wrap("read a thread's reverts", err)
}

// between returns the segments of the events in (after, through].
func (l Lineage) between(after, through int64) (part Lineage) {
	for _, in := range l {
		if in.after, in.through = max(in.after, after), min(in.through, through); in.after < in.through {
			part = append(part, in)
		}
	}
	return part
}

// reaching returns the last segment that begins by an event, or else the first.
func (l Lineage) reaching(seq int64) segment {
	for _, in := range slices.Backward(l) {
		if in.after < seq {
			return in
		}
	}
	return l[0]
}

// holding returns the first segment that goes as far as an event, or else the last.
func (l Lineage) holding(seq int64) segment {
	for _, in := range l {
		if seq <= in.through {
			return in
		}
	}
	return l[len(l)-1]
}

// lockLineage returns a thread's lineage, and holds off all forking and deleting in its family.
func lockLineage(ctx context.Context, queries *db.Queries, key thread.Key) (Lineage, error) {
	lineage, err := readLineage(ctx, queries, key)
	if err != nil {
		return nil, err
	}
	return lineage, queries.LockFamily(ctx, lineage[0].thread.String())
}

// inherit gives a new thread its parent's events up to seq, and its blobs.
func inherit(ctx context.Context, queries *db.Queries, child, parent thread.Key, seq int64) error {
	lineage, err := lockLineage(ctx, queries, parent)
	if err != nil {
		return err
	}
	if _, err := getThread(ctx, queries, parent); err != nil {
		return err
	}
	params := db.InsertAncestorsParams{TenantID: child.Tenant, ThreadID: child.ID, ParentID: parent.ID}
	for _, in := range lineage {
		if in.after < seq {
			params.AncestorIds, params.ThroughSeqs = append(params.AncestorIds, in.thread), append(params.ThroughSeqs, min(in.through, seq))
		}
	}
	return queries.InsertAncestors(ctx, params)
}
