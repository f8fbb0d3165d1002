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

// start returns the segment in which a page begins, the open interval of
// sequence numbers that the page may have there, and the cursor of the segment after it or zero.
func (p Page) start(lineage Lineage) (in segment, above, below, next int64) {
	if p.NewestFirst {
		below = cmp.Or(p.Cursor, math.MaxInt64)
		if in = lineage.reaching(below - 1); in.after > 0 {
			next = in.after + 1
		}
		return in, in.after, min(below, in.through+1), next
	}
	if in = lineage.holding(p.Cursor + 1); in.through != endless {
		next = in.through
	}
	return in, max(p.Cursor, in.after), in.through + 1, next
}

// readPage returns the first page that has entries, or else the last. `read` reads within one segment.
func readPage[Entry any](lineage Lineage, page Page, read func(in segment, above, below int64) ([]Entry, int64, error)) ([]Entry, int64, error) {
	for {
		in, above, below, nextSegment := page.start(lineage)
		entries, next, err := read(in, above, below)
		if page.Cursor = cmp.Or(next, nextSegment); err != nil || len(entries) > 0 || page.Cursor == 0 {
			return entries, page.Cursor, err
		}
	}
}

type pageRow = struct {
	Seq     int64
	Payload []byte
	Found   int64
}

// decodePage returns up to size entries, and the next page's cursor or zero.
func decodePage[Entry any, Row ~pageRow](rows []Row, queryErr error, size int32, entry func(*spindlev1.Event) Entry) (entries []Entry, next int64, _ error) {
	if queryErr != nil {
		return nil, 0, wrap("read a page of the log", queryErr)
	}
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
	lineage, err := s.Lineage(ctx, key)
	if err != nil {
		return nil, err
	}
	return s.eventsIn(ctx, key, lineage.holding(after+1), after, through)
}

func (s *Store) eventsIn(ctx context.Context, key thread.Key, in segment, after, through int64) ([]*spindlev1.Event, error) {
	payloads, err := s.queries.ReadEvents(ctx, db.ReadEventsParams{
		TenantID: key.Tenant, ThreadID: in.thread, AfterSeq: after, ThroughSeq: min(through, in.through, after+eventsPerRead), MaxBytes: PageBytes,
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

// A StoredTurn is a turn as it last was queued, started or ended, and its place in the log.
type StoredTurn struct {
	*spindlev1.Turn
	FirstSeq, LastSeq int64
	in                segment
}

// Turn returns one of a thread's turns, which may be inherited, or reverted.
func (s *Store) Turn(ctx context.Context, key thread.Key, turnID uuid.UUID) (StoredTurn, error) {
	turn, err := s.turnIn(ctx, key.Tenant, segment{thread: key.ID, through: endless}, turnID)
	if !fault.Is(err, fault.KindNotFound) {
		return turn, err
	}
	lineage, err := s.Lineage(ctx, key)
	for _, in := range lineage {
		if turn, err = s.turnIn(ctx, key.Tenant, in, turnID); !fault.Is(err, fault.KindNotFound) {
			break
		}
	}
	return turn, err
}

func (s *Store) turnIn(ctx context.Context, tenant uuid.UUID, in segment, turnID uuid.UUID) (StoredTurn, error) {
	row, err := s.queries.GetTurn(ctx, db.GetTurnParams{TenantID: tenant, ThreadID: in.thread, TurnID: turnID, ThroughSeq: in.through})
	if errors.Is(err, pgx.ErrNoRows) {
		return StoredTurn{}, fault.NotFound("turn", turnID)
	}
	if err != nil {
		return StoredTurn{}, wrap("read turn", err)
	}
	event, err := decodeEvent(row.Payload)
	return StoredTurn{Turn: thread.TurnOf(event), FirstSeq: row.FirstSeq, LastSeq: row.LastSeq, in: in}, err
}

// Turns returns a page of a thread's turns, in the order in which they were asked for.
func (s *Store) Turns(ctx context.Context, key thread.Key, page Page) (turns []*spindlev1.Turn, next int64, err error) {
	lineage, err := s.history(ctx, key, endless)
	if err != nil {
		return nil, 0, err
	}
	return readPage(lineage, page, func(in segment, above, below int64) ([]*spindlev1.Turn, int64, error) {
		params := db.ListTurnsForwardParams{
			TenantID: key.Tenant, ThreadID: in.thread, Above: above, Below: below, ThroughSeq: in.through, MaxRows: page.Size + 1, MaxBytes: PageBytes,
		}
		if page.NewestFirst {
			rows, err := s.queries.ListTurnsBackward(ctx, db.ListTurnsBackwardParams(params))
			return decodePage(rows, err, page.Size, thread.TurnOf)
		}
		rows, err := s.queries.ListTurnsForward(ctx, params)
		return decodePage(rows, err, page.Size, thread.TurnOf)
	})
}

// Items returns a page of a thread's items, or of one turn's.
func (s *Store) Items(ctx context.Context, key thread.Key, turnID uuid.NullUUID, page Page) (items []*spindlev1.Item, next int64, err error) {
	lineage, err := s.history(ctx, key, endless)
	first, last := int64(0), int64(endless)
	if turnID.Valid && err == nil {
		var turn StoredTurn
		turn, err = s.Turn(ctx, key, turnID.UUID)
		lineage, first = Lineage{{thread: turn.in.thread, through: endless}}, turn.FirstSeq // A turn lies in one segment.
		if turn.GetEndTime() != nil {
			last = turn.LastSeq
		}
	}
	if err != nil {
		return nil, 0, err
	}
	return readPage(lineage, page, func(in segment, above, below int64) ([]*spindlev1.Item, int64, error) {
		params := db.ListItemsForwardParams{
			TenantID: key.Tenant, ThreadID: in.thread, TurnID: turnID,
			Above: max(above, first), Below: min(below, last), MaxRows: page.Size + 1, MaxBytes: PageBytes,
		}
		if page.NewestFirst {
			rows, err := s.queries.ListItemsBackward(ctx, db.ListItemsBackwardParams(params))
			return decodePage(rows, err, page.Size, (*spindlev1.Event).GetItemCompleted)
		}
		rows, err := s.queries.ListItemsForward(ctx, params)
		return decodePage(rows, err, page.Size, (*spindlev1.Event).GetItemCompleted)
	})
}
