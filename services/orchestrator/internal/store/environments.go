package store

import (
	"context"
	"errors"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"

	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// CreateEnvironment stores an environment that belongs to no thread, and whose workspace the reservation covers.
func (s *Store) CreateEnvironment(ctx context.Context, environment custody.Environment, reservation custody.Leftovers, receipt *thread.Receipt) error {
	err := s.inTransaction(ctx, func(queries *db.Queries) error {
		if err := insertEnvironment(ctx, queries, reservation.Tenant, environment); err != nil {
			return err
		}
		if err := insertReceipt(ctx, queries, reservation.Tenant, receipt); err != nil {
			return err
		}
		return queries.KeepLeftovers(ctx, reservation.ID)
	})
	if violates(err, "environments_pkey") {
		return fault.New(fault.KindExists, "environment %s exists already", environment.Proto.GetId())
	}
	return wrap("create environment", explainExpiry(err))
}

func insertEnvironment(ctx context.Context, queries *db.Queries, tenant uuid.UUID, environment custody.Environment) error {
	payload, err := proto.Marshal(environment.Proto)
	workspace, workspaceErr := proto.Marshal(environment.Workspace)
	if err := errors.Join(err, workspaceErr); err != nil {
		return err
	}
	owner, notOwned := uuid.Parse(environment.Proto.GetThreadId())
	return queries.InsertEnvironment(ctx, db.InsertEnvironmentParams{
		TenantID: tenant, ID: environment.Proto.GetId(), ThreadID: uuid.NullUUID{UUID: owner, Valid: notOwned == nil},
		WorkspaceID: custody.WorkspaceID(environment.Workspace), FamilyID: custody.FamilyID(environment.Workspace), Generation: environment.Workspace.GetGeneration(),
		Payload: payload, Workspace: workspace, OriginBytes: environment.Workspace.GetOriginBytes(),
	})
}

// Environment returns one of a tenant's environments.
func (s *Store) Environment(ctx context.Context, tenant uuid.UUID, id string) (custody.Environment, error) {
	row, err := s.queries.GetEnvironment(ctx, db.GetEnvironmentParams{TenantID: tenant, ID: id})
	if errors.Is(err, pgx.ErrNoRows) {
		return custody.Environment{}, fault.NotFound("environment", id)
	}
	if err != nil {
		return custody.Environment{}, wrap("read environment", err)
	}
	return decodeEnvironment(row)
}

// Environments lists, by id, those of a tenant's environments that belong to no thread.
func (s *Store) Environments(ctx context.Context, tenant uuid.UUID, afterID string, limit int32) ([]custody.Environment, error) {
	rows, err := s.queries.ListEnvironments(ctx, db.ListEnvironmentsParams{TenantID: tenant, AfterID: afterID, MaxRows: limit})
	if err != nil {
		return nil, wrap("list environments", err)
	}
	return decodeAll(rows, decodeEnvironment)
}

// ThreadEnvironments returns the environments that a thread has selected, in its order.
func (s *Store) ThreadEnvironments(ctx context.Context, key thread.Key) ([]custody.Environment, error) {
	rows, err := s.queries.ListThreadEnvironments(ctx, db.ListThreadEnvironmentsParams{TenantID: key.Tenant, ThreadID: key.ID})
	if err != nil {
		return nil, wrap("list a thread's environments", err)
	}
	return decodeAll(rows, decodeEnvironment)
}

func decodeEnvironment(row db.OrchestratorEnvironment) (custody.Environment, error) {
	workspace, err := decodeWorkspace(row.Workspace)
	environment := custody.Environment{Proto: &spindlev1.Environment{}, Workspace: workspace}
	return environment, wrap("decode environment", errors.Join(err, proto.Unmarshal(row.Payload, environment.Proto)))
}

// DeleteEnvironment removes an environment that no thread has selected, and returns what it has left elsewhere.
func (s *Store) DeleteEnvironment(ctx context.Context, tenant uuid.UUID, id string, receipt *thread.Receipt) (custody.Leftovers, error) {
	leftovers := custody.Leftovers{ID: uuid.New(), Tenant: tenant}
	err := s.inTransaction(ctx, func(queries *db.Queries) error {
		payload, err := queries.DeleteEnvironment(ctx, db.DeleteEnvironmentParams{TenantID: tenant, ID: id})
		if err != nil {
			return err
		}
		workspace, err := decodeWorkspace(payload)
		if err != nil {
			return err
		}
		leftovers.Workspaces = []*storedv1.Workspace{workspace}
		if err := queries.DeleteCheckpointsOfFamily(ctx, db.DeleteCheckpointsOfFamilyParams{TenantID: tenant, FamilyID: custody.FamilyID(workspace)}); err != nil {
			return err
		}
		if err := insertLeftovers(ctx, queries, leftovers, 0); err != nil {
			return err
		}
		return insertReceipt(ctx, queries, tenant, receipt)
	})
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return leftovers, fault.NotFound("environment", id)
	case violates(err, "environment_selected"):
		return leftovers, fault.New(fault.KindConflict, "environment %s is selected by a thread: delete that first", id)
	}
	return leftovers, wrap("delete environment", err)
}
