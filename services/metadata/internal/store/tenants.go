package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/store/db"
)

// CreateTenant makes a tenant, or returns the one that the same request has made.
func (s *Store) CreateTenant(ctx context.Context, name string, allowance *spindlev1.Allowance, requestID []byte) (*spindlev1.Tenant, error) {
	return transact(ctx, s, func(queries *db.Queries) (*spindlev1.Tenant, error) {
		row, err := queries.EnsureTenant(ctx, db.EnsureTenantParams{Name: name, CreatedBy: requestID})
		if err != nil {
			return nil, err
		}
		if len(requestID) == 0 || !bytes.Equal(row.CreatedBy, requestID) {
			return nil, refuse(codes.AlreadyExists, "tenant %s exists already", name)
		}
		if err := giveFirstAllowance(ctx, queries, row.ID, cmp.Or(allowance, &spindlev1.Allowance{})); err != nil {
			return nil, err
		}
		return readTenant(ctx, queries, row.ID)
	})
}

func giveFirstAllowance(ctx context.Context, queries *db.Queries, tenant uuid.UUID, allowance *spindlev1.Allowance) error {
	encoded, err := proto.Marshal(allowance)
	if err != nil {
		return err
	}
	return queries.GiveFirstAllowance(ctx, db.GiveFirstAllowanceParams{TenantID: tenant, Allowance: encoded})
}

// PutAllowance gives a tenant an allowance. If it has that one already, nothing changes, whatever was expected.
func (s *Store) PutAllowance(ctx context.Context, tenant uuid.UUID, allowance *spindlev1.Allowance, expected *int64) (*spindlev1.Tenant, error) {
	return s.changeTenant(ctx, tenant, expected, func(c *spindlev1.TenantConfiguration) { c.Allowance = cmp.Or(allowance, &spindlev1.Allowance{}) })
}

// PutPause pauses a tenant or, with nil, resumes it. One that is paused already keeps the start of its pause.
func (s *Store) PutPause(ctx context.Context, tenant uuid.UUID, pause *spindlev1.Pause) (*spindlev1.Tenant, error) {
	return s.changeTenant(ctx, tenant, nil, func(c *spindlev1.TenantConfiguration) {
		if pause == nil || c.GetPause() == nil {
			c.Pause = pause
		} else {
			c.Pause.Reason = pause.GetReason()
		}
	})
}

func (s *Store) changeTenant(ctx context.Context, tenant uuid.UUID, expected *int64, change func(*spindlev1.TenantConfiguration)) (*spindlev1.Tenant, error) {
	return transact(ctx, s, func(queries *db.Queries) (*spindlev1.Tenant, error) {
		_, err := queries.LockTenant(ctx, tenant)
		if err == nil {
			_, err = reconfigure(ctx, queries, tenant, expected, change)
		}
		if err != nil {
			return nil, err
		}
		return readTenant(ctx, queries, tenant)
	})
}

// Tenant returns one that has not been deleted.
func (s *Store) Tenant(ctx context.Context, id uuid.UUID) (*spindlev1.Tenant, error) {
	return readTenant(ctx, s.queries, id)
}

func readTenant(ctx context.Context, queries *db.Queries, id uuid.UUID) (*spindlev1.Tenant, error) {
	row, err := queries.GetTenant(ctx, id)
	if err != nil {
		return nil, err
	}
	return decodeTenant(row)
}

// Tenants lists those whose names come after a given one.
func (s *Store) Tenants(ctx context.Context, after string, size int32) ([]*spindlev1.Tenant, error) {
	rows, err := s.queries.ListTenants(ctx, db.ListTenantsParams{After: after, Size: size})
	tenants := make([]*spindlev1.Tenant, len(rows))
	for i := 0; i < len(rows) && err == nil; i++ {
		tenants[i], err = decodeTenant(db.GetTenantRow(rows[i]))
	}
	if err != nil {
		return nil, err
	}
	return tenants, nil
}

func decodeTenant(row db.GetTenantRow) (*spindlev1.Tenant, error) {
	tenant := &spindlev1.Tenant{
		Id: row.ID.String(), Name: row.Name, Allowance: &spindlev1.Allowance{}, Version: row.Version, CreateTime: timestamppb.New(row.CreateTime),
	}
	err := proto.Unmarshal(row.Allowance, tenant.GetAllowance())
	if row.Pause != nil {
		tenant.Pause = &spindlev1.Pause{}
		err = errors.Join(err, proto.Unmarshal(row.Pause, tenant.GetPause()))
	}
	return tenant, err
}

// DeleteTenant removes all of a tenant's rows but its facts, which can be too many for one transaction.
func (s *Store) DeleteTenant(ctx context.Context, tenant uuid.UUID) error {
	found, err := s.Tenant(ctx, tenant)
	switch {
	case errors.Is(err, ErrNotFound):
		return nil
	case err != nil:
		return err
	case found.GetName() == defaultTenant:
		return refuse(codes.FailedPrecondition, "the tenant %s has the operators' keys, and cannot be deleted", defaultTenant)
	}
	return s.queries.DeleteTenant(ctx, tenant)
}

// DeletedTenants lists those whose ids come after a given one.
func (s *Store) DeletedTenants(ctx context.Context, after string, size int32) ([]*spindlev1.Tenant, error) {
	rows, err := s.queries.ListDeletedTenants(ctx, db.ListDeletedTenantsParams{After: after, Size: size})
	tenants := make([]*spindlev1.Tenant, len(rows))
	for i, row := range rows {
		tenants[i] = &spindlev1.Tenant{Id: row.ID.String(), Name: row.Name, DeleteTime: timestamppb.New(row.DeleteTime), PurgeTime: timestamp(row.PurgeTime)}
	}
	return tenants, err
}

// FinishPurge removes a deleted tenant's facts and their sums, and records that nothing is left. What it removes before an error stays removed.
func (s *Store) FinishPurge(ctx context.Context, tenant uuid.UUID) error {
	// Only a summing up that began before the deletion can still make cells of the tenant's.
	if err := s.queries.AwaitCells(ctx); err != nil {
		return err
	}
	for _, removeSome := range []func(context.Context, uuid.UUID) (int64, error){s.queries.DeleteFactsOfDeletedTenant, s.queries.DeleteCellsOfDeletedTenant} {
		for removed := int64(1); removed > 0; {
			var err error
			if removed, err = removeSome(ctx, tenant); err != nil {
				return err
			}
		}
	}
	return s.queries.MarkTenantPurged(ctx, tenant)
}

func timestamp(column pgtype.Timestamptz) *timestamppb.Timestamp {
	if !column.Valid {
		return nil
	}
	return timestamppb.New(column.Time)
}

func timeColumn(at *timestamppb.Timestamp) pgtype.Timestamptz {
	return pgtype.Timestamptz{Time: at.AsTime(), Valid: at != nil}
}
