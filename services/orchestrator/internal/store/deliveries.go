package store

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
)

// A Lane holds the deliveries of one webhook or, with no name, a tenant's events that have not been addressed yet.
type Lane struct {
	Tenant  uuid.UUID
	Webhook string
}

// A Delivery is an event in a lane.
type Delivery struct {
	Lane
	ID    uuid.UUID
	Event *spindlev1.WebhookEvent
	// Attempts counts those that have had an outcome.
	Attempts int32
}

// A Settlement is what comes of an attempt. With neither Delivered nor Again, the delivery is given up.
type Settlement struct {
	Outcome          string
	Delivered, Again bool
	Delay            time.Duration
}

func (d Delivery) row() (db.InsertDeliveryParams, error) {
	payload, err := proto.Marshal(d.Event)
	threadID, badID := uuid.Parse(d.Event.GetData().GetThreadId())
	return db.InsertDeliveryParams{
		TenantID: d.Tenant, Webhook: d.Webhook, EventID: d.ID, EventType: d.Event.GetType(), ThreadID: threadID, Payload: payload,
	}, errors.Join(err, badID)
}

// Announced tells its one reader that this node has committed an event for webhooks.
func (s *Store) Announced() <-chan struct{} { return s.announced }

// DueLanes returns those that have a delivery to try now.
func (s *Store) DueLanes(ctx context.Context) (lanes []Lane, _ error) {
	rows, err := s.queries.ListDueLanes(ctx)
	for _, row := range rows {
		lanes = append(lanes, Lane{row.TenantID, row.Webhook})
	}
	return lanes, wrap("list due deliveries", err)
}

// ClaimDelivery takes the one that has been due longest, if any is. Unless it is settled, it is due again after the lease.
func (s *Store) ClaimDelivery(ctx context.Context, lane Lane, lease time.Duration) (_ Delivery, found bool, _ error) {
	row, err := s.queries.ClaimDelivery(ctx, db.ClaimDeliveryParams{TenantID: lane.Tenant, Webhook: lane.Webhook, LeaseSeconds: lease.Seconds()})
	if errors.Is(err, pgx.ErrNoRows) {
		return Delivery{}, false, nil
	}
	claimed := Delivery{Lane: lane, ID: row.EventID, Event: new(spindlev1.WebhookEvent), Attempts: row.Attempts}
	err = errors.Join(err, proto.Unmarshal(row.Payload, claimed.Event))
	return claimed, err == nil, wrap("claim a delivery", err)
}

// SettleDelivery stores a delivery's count of attempts, and what is to become of it.
func (s *Store) SettleDelivery(ctx context.Context, d Delivery, settlement Settlement) error {
	return wrap("settle a delivery", s.queries.SettleDelivery(ctx, db.SettleDeliveryParams{
		TenantID: d.Tenant, Webhook: d.Webhook, EventID: d.ID, Attempts: d.Attempts,
		Outcome: settlement.Outcome, Delivered: settlement.Delivered, Again: settlement.Again, DelaySeconds: settlement.Delay.Seconds(),
	}))
}

// MoveDelivery replaces a delivery by a copy for each of some webhooks.
func (s *Store) MoveDelivery(ctx context.Context, d Delivery, webhooks ...string) error {
	row, err := d.row()
	if err != nil {
		return wrap("encode an event", err)
	}
	return wrap("address an event", s.inTransaction(ctx, func(queries *db.Queries) error {
		for _, row.Webhook = range webhooks {
			if err := queries.InsertDelivery(ctx, row); err != nil {
				return err
			}
		}
		return queries.DeleteDelivery(ctx, db.DeleteDeliveryParams{TenantID: d.Tenant, Webhook: d.Webhook, EventID: d.ID})
	}))
}

// HastenDeliveries makes all of a lane's that have not succeeded due, and counts them.
func (s *Store) HastenDeliveries(ctx context.Context, lane Lane) (int64, error) {
	count, err := s.queries.HastenDeliveries(ctx, db.HastenDeliveriesParams{TenantID: lane.Tenant, Webhook: lane.Webhook})
	signal(s.announced)
	return count, wrap("retry deliveries", err)
}

// EmptyLane deletes a lane's deliveries.
func (s *Store) EmptyLane(ctx context.Context, lane Lane) error {
	return wrap("delete deliveries", deleteInParts(func() (int64, error) {
		return s.queries.DeleteDeliveries(ctx, db.DeleteDeliveriesParams{TenantID: lane.Tenant, Webhook: lane.Webhook, MaxRows: rowsPerDelete})
	}))
}

// ForgetDeliveries deletes those that are older than an age, whatever has come of them.
func (s *Store) ForgetDeliveries(ctx context.Context, age time.Duration) error {
	return wrap("delete old deliveries", deleteInParts(func() (int64, error) {
		return s.queries.DeleteOldDeliveries(ctx, db.DeleteOldDeliveriesParams{AgeSeconds: age.Seconds(), MaxRows: rowsPerDelete})
	}))
}

// Deliveries returns those of a lane from before an event, newest first.
func (s *Store) Deliveries(ctx context.Context, lane Lane, before uuid.UUID, limit int32) (listed []*spindlev1.WebhookDelivery, _ error) {
	rows, err := s.queries.ListDeliveries(ctx, db.ListDeliveriesParams{TenantID: lane.Tenant, Webhook: lane.Webhook, Before: before, MaxRows: limit})
	for _, row := range rows {
		delivery := &spindlev1.WebhookDelivery{
			EventId: row.EventID.String(), EventType: row.EventType, ThreadId: row.ThreadID.String(), Attempts: row.Attempts, Outcome: row.Outcome,
			CreateTime: timestamppb.New(row.CreatedAt), State: spindlev1.WebhookDeliveryState_WEBHOOK_DELIVERY_STATE_FAILED,
		}
		if row.Delivered {
			delivery.State = spindlev1.WebhookDeliveryState_WEBHOOK_DELIVERY_STATE_DELIVERED
		} else if row.DueAt.Valid {
			delivery.State, delivery.NextAttemptTime = spindlev1.WebhookDeliveryState_WEBHOOK_DELIVERY_STATE_PENDING, timestamppb.New(row.DueAt.Time)
		}
		listed = append(listed, delivery)
	}
	return listed, wrap("list deliveries", err)
}
