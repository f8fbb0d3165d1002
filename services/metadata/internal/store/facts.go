package store

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/store/db"
)

// A Batch is facts that Postgres is sure to take. The zero value is empty.
type Batch struct{ rows db.InsertFactsParams }

// Add takes an encoded TurnFact, or says why it cannot be stored.
func (b *Batch) Add(payload []byte) error {
	fact, err := decodeFact(payload)
	if err != nil {
		return err
	}
	turn, turnErr := ParseID("turn_id", fact.GetTurnId())
	tenant, tenantErr := ParseID("tenant_id", fact.GetTenantId())
	thread, threadErr := ParseID("thread_id", fact.GetThreadId())
	start, end := startTime(fact), fact.GetEndTime().AsTime()
	if err := cmp.Or(turnErr, tenantErr, threadErr, checkTime("start_time", start), checkTime("end_time", end)); err != nil {
		return err
	}
	rows := &b.rows
	rows.TurnIds, rows.TenantIds, rows.ThreadIds = append(rows.TurnIds, turn), append(rows.TenantIds, tenant), append(rows.ThreadIds, thread)
	rows.StartTimes, rows.EndTimes, rows.Payloads = append(rows.StartTimes, start), append(rows.EndTimes, end), append(rows.Payloads, payload)
	return nil
}

// ParseID reads a UUID. Its error names the field.
func ParseID(field, id string) (uuid.UUID, error) {
	parsed, err := uuid.Parse(id)
	if err != nil {
		return uuid.Nil, fmt.Errorf("%s must be a UUID", field)
	}
	return parsed, nil
}

// startTime orders facts. A turn that was stopped in the queue has only an end.
func startTime(fact *spindlev1.TurnFact) time.Time {
	return cmp.Or(fact.GetStartTime(), fact.GetEndTime()).AsTime()
}

func checkTime(field string, t time.Time) error {
	if t.Before(time.Time{}) || !t.Before(endOfTime) {
		return fmt.Errorf("%s is out of range", field)
	}
	return nil
}

func decodeFact(payload []byte) (*spindlev1.TurnFact, error) {
	fact := &spindlev1.TurnFact{}
	if err := proto.Unmarshal(payload, fact); err != nil {
		return nil, fmt.Errorf("decode a fact: %w", err)
	}
	return fact, nil
}

// AddFacts commits a batch, less the turns that already have a fact.
func (s *Store) AddFacts(ctx context.Context, batch *Batch) error {
	if err := s.queries.InsertFacts(ctx, batch.rows); err != nil {
		return fmt.Errorf("store facts: %w", err)
	}
	return nil
}

// Fact returns the fact of a tenant's turn.
func (s *Store) Fact(ctx context.Context, tenant, turn uuid.UUID) (*spindlev1.TurnFact, error) {
	payload, err := s.queries.GetFact(ctx, db.GetFactParams{TenantID: tenant, TurnID: turn})
	if err != nil {
		return nil, fmt.Errorf("read a fact: %w", err)
	}
	return decodeFact(payload)
}

// A Query selects a page of a tenant's facts.
type Query struct {
	Tenant uuid.UUID
	// Thread is nil for all threads.
	Thread *uuid.UUID
	After  Cursor
	Size   int32
}

// Facts returns a page, newest turn first.
func (s *Store) Facts(ctx context.Context, q Query) (*spindlev1.ListFactsResponse, error) {
	payloads, err := s.payloads(ctx, q)
	if err != nil {
		return nil, fmt.Errorf("list facts: %w", err)
	}
	page := &spindlev1.ListFactsResponse{Facts: make([]*spindlev1.TurnFact, min(len(payloads), int(q.Size)))}
	for i := range page.GetFacts() {
		if page.Facts[i], err = decodeFact(payloads[i]); err != nil {
			return nil, err
		}
	}
	if len(payloads) > int(q.Size) {
		page.NextPageToken = tokenAfter(page.GetFacts()[q.Size-1])
	}
	return page, nil
}

// payloads reads one row beyond the page, to learn whether there is another.
func (s *Store) payloads(ctx context.Context, q Query) ([][]byte, error) {
	if q.Thread == nil {
		return s.queries.ListTenantFacts(ctx, db.ListTenantFactsParams{
			TenantID: q.Tenant, BeforeTime: q.After.start, BeforeTurn: q.After.turn, RowLimit: q.Size + 1,
		})
	}
	return s.queries.ListThreadFacts(ctx, db.ListThreadFactsParams{
		TenantID: q.Tenant, ThreadID: *q.Thread, BeforeTime: q.After.start, BeforeTurn: q.After.turn, RowLimit: q.Size + 1,
	})
}
