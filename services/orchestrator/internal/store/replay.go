package store

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"

	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// Fold brings an empty state to where a thread stood after an event, starting from its last compaction.
func (s *Store) Fold(ctx context.Context, key thread.Key, through int64, state *thread.State) error {
	history, err := s.history(ctx, key, through)
	if err != nil {
		return err
	}
	payload, found, err := newestIn(history, func(in segment) ([]byte, error) {
		return s.queries.GetSnapshot(ctx, db.GetSnapshotParams{
			TenantID: key.Tenant, ThreadID: in.thread, AfterSeq: in.after, ThroughSeq: in.through, Version: thread.SnapshotVersion,
		})
	})
	if err != nil {
		return wrap("read snapshot", err)
	}
	if snapshot := (&storedv1.Snapshot{}); found && proto.Unmarshal(payload, snapshot) == nil {
		state.Restore(snapshot)
	}
	for _, in := range history.between(state.LastSeq(), through) {
		for after := in.after; after < in.through; after = state.LastSeq() {
			events, err := s.eventsIn(ctx, key, in, after, in.through)
			if err != nil {
				return err
			}
			for _, event := range events {
				state.Apply(event)
				if err := s.inheritAfter(ctx, key, event, state); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// newestIn returns the row that read finds in the newest segment that has one.
func newestIn[Row any](history Lineage, read func(segment) (Row, error)) (row Row, found bool, err error) {
	for _, in := range slices.Backward(history) {
		if row, err = read(in); !errors.Is(err, pgx.ErrNoRows) {
			return row, err == nil, err
		}
	}
	return row, false, nil
}

// SaveSnapshot stores a state whose events are all committed. Without it, a load only takes longer.
func (s *Store) SaveSnapshot(ctx context.Context, key thread.Key, state *thread.State) error {
	payload, err := proto.Marshal(state.Snapshot())
	if err != nil {
		return wrap("encode snapshot", err)
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	return wrap("store snapshot", s.queries.InsertSnapshot(ctx, db.InsertSnapshotParams{
		TenantID: key.Tenant, ThreadID: key.ID, Seq: state.LastSeq(), Version: thread.SnapshotVersion, Payload: payload,
	}))
}

// Scan shows the events in (after, through] in order, and goes on through an outage until ctx ends.
func (s *Store) Scan(ctx context.Context, key thread.Key, after, through int64, see func(*spindlev1.Event)) error {
	for after < through {
		var events []*spindlev1.Event
		err := s.persist(ctx, "read events", func(ctx context.Context) (err error) {
			events, err = s.Events(ctx, key, after, through)
			return err
		})
		if err != nil {
			return err
		}
		for _, event := range events {
			see(event)
		}
		after += int64(len(events))
	}
	return nil
}
