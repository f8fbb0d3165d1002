package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	// PageBytes is where a page ends early. With the entry that crosses it, a
	// page stays within the 4 MiB that gRPC clients accept by default.
	PageBytes = 1 << 20

	eventsPerRead = 1000
)

// A Page selects a part of a thread's turns or items.
type Page struct {
	// Cursor is the previous page's, or zero for the first.
	Cursor      int64
	Size        int32
	NewestFirst bool
}

// bounds narrows an open interval of sequence numbers to what the cursor leaves.
func (p Page) bounds(above, below int64) (int64, int64) {
	if p.NewestFirst {
		return above, min(below, cmp.Or(p.Cursor, below))
	}
	return max(above, p.Cursor), below
}

type pageRow = struct {
	Seq     int64
	Payload []byte
	Found   int64
}

// decodePage returns up to size entries, and the next page's cursor or zero.
func decodePage[Entry any, Row ~pageRow](rows []Row, size int32, entry func(*spindlev1.Event) Entry) (entries []Entry, next int64, err error) {
	for _, row := range rows[:min(len(rows), int(size))] {
		event, err := decodeEvent(pageRow(row).Payload)
		if err != nil {
			return nil, 0, err
		}
		entries, next = append(entries, entry(event)), pageRow(row).Seq
		if int64(len(entries)) == pageRow(row).Found {
			next = 0
		}
	}
	return entries, next, nil
}

func decodeEvent(payload []byte) (*spindlev1.Event, error) {
	event := &spindlev1.Event{}
	return event, wrap("decode event", proto.Unmarshal(payload, event))
}

// Events returns the first page of the events in (after, through], which must have been committed.
func (s *Store) Events(ctx context.Context, key thread.Key, after, through int64) ([]*spindlev1.Event, error) {
	payloads, err := s.queries.ReadEvents(ctx, db.ReadEventsParams{
		TenantID: key.Tenant, ThreadID: key.ID, AfterSeq: after, ThroughSeq: min(through, after+eventsPerRead), MaxBytes: PageBytes,
	})
	if err != nil {
		return nil, wrap("read events", err)
	}
	if len(payloads) == 0 {
		return nil, fault.NotFound("thread", key.ID)
	}
	events := make([]*spindlev1.Event, len(payloads))
	for i, payload := range payloads {
		if events[i], err = decodeEvent(payload); err != nil {
			return nil, err
		}
		if want := after + int64(i) + 1; events[i].GetSeq() != want {
			return nil, fmt.Errorf("the log of thread %s lacks event %d", key.ID, want)
		}
	}
	return events, nil
}

// Turn returns a turn as it last was queued, started or ended.
func (s *Store) Turn(ctx context.Context, key thread.Key, turnID uuid.UUID) (*spindlev1.Turn, error) {
	_, event, err := s.turnEvent(ctx, key, turnID)
	return thread.TurnOf(event), err
}

func (s *Store) turnEvent(ctx context.Context, key thread.Key, turnID uuid.UUID) (firstSeq int64, newest *spindlev1.Event, err error) {
	row, err := s.queries.GetTurn(ctx, db.GetTurnParams{TenantID: key.Tenant, ThreadID: key.ID, TurnID: turnID})
	if errors.Is(err, pgx.ErrNoRows) {
		return 0, nil, fault.NotFound("turn", turnID)
	}
	if err != nil {
		return 0, nil, wrap("read turn", err)
	}
	newest, err = decodeEvent(row.Payload)
	return row.FirstSeq, newest, err
}

// Turns returns a page of a thread's turns, in the order in which they were asked for.
func (s *Store) Turns(ctx context.Context, key thread.Key, page Page) (turns []*spindlev1.Turn, next int64, err error) {
	params := db.ListTurnsForwardParams{TenantID: key.Tenant, ThreadID: key.ID, MaxRows: page.Size + 1, MaxBytes: PageBytes}
	params.Above, params.Below = page.bounds(0, math.MaxInt64)
	if page.NewestFirst {
		rows, err := s.queries.ListTurnsBackward(ctx, db.ListTurnsBackwardParams(params))
		if err != nil {
			return nil, 0, wrap("list turns", err)
		}
		return decodePage(rows, page.Size, thread.TurnOf)
	}
	rows, err := s.queries.ListTurnsForward(ctx, params)
	if err != nil {
		return nil, 0, wrap("list turns", err)
	}
	return decodePage(rows, page.Size, thread.TurnOf)
}

// Items returns a page of a thread's items, or of one turn's.
func (s *Store) Items(ctx context.Context, key thread.Key, turnID uuid.NullUUID, page Page) (items []*spindlev1.Item, next int64, err error) {
	above, below := int64(0), int64(math.MaxInt64)
	if turnID.Valid {
		var newest *spindlev1.Event
		if above, newest, err = s.turnEvent(ctx, key, turnID.UUID); err != nil {
			return nil, 0, err
		}
		if newest.GetTurnEnded() != nil {
			below = newest.GetSeq()
		}
	}
	params := db.ListItemsForwardParams{TenantID: key.Tenant, ThreadID: key.ID, TurnID: turnID, MaxRows: page.Size + 1, MaxBytes: PageBytes}
	params.Above, params.Below = page.bounds(above, below)
	if page.NewestFirst {
		rows, err := s.queries.ListItemsBackward(ctx, db.ListItemsBackwardParams(params))
		if err != nil {
			return nil, 0, wrap("list items", err)
		}
		return decodePage(rows, page.Size, (*spindlev1.Event).GetItemCompleted)
	}
	rows, err := s.queries.ListItemsForward(ctx, params)
	if err != nil {
		return nil, 0, wrap("list items", err)
	}
	return decodePage(rows, page.Size, (*spindlev1.Event).GetItemCompleted)
}
