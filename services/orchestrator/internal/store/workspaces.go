package store

import (
	"context"
	"errors"
	"slices"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
)

var errOvertaken = errors.New("the workspace has changed meanwhile")

func decodeWorkspace(payload []byte) (*storedv1.Workspace, error) {
	workspace := &storedv1.Workspace{}
	return workspace, wrap("decode workspace", proto.Unmarshal(payload, workspace))
}

// Workspace returns a workspace as it stands, and goes on through an outage until ctx ends.
func (s *Store) Workspace(ctx context.Context, tenant, id uuid.UUID) (*storedv1.Workspace, error) {
	var payload []byte
	err := s.persist(ctx, "read workspace", func(ctx context.Context) (err error) {
		payload, err = s.queries.GetWorkspace(ctx, db.GetWorkspaceParams{TenantID: tenant, WorkspaceID: id})
		return err
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, fault.NotFound("workspace", id)
	} else if err != nil {
		return nil, err
	}
	return decodeWorkspace(payload)
}

// MoveWorkspace makes a move, unless another was first or a checkpoint that it gives up has
// arrived after all. Either way the caller reads the workspace again. It goes on through an outage.
func (s *Store) MoveWorkspace(ctx context.Context, tenant uuid.UUID, move custody.Move) error {
	err := s.persist(ctx, "move workspace", func(ctx context.Context) error {
		return s.inTransaction(ctx, func(queries *db.Queries) error {
			if err := replaceWorkspace(ctx, queries, tenant, move.To); err != nil {
				return err
			}
			if err := settleLoss(ctx, queries, tenant, move); err != nil {
				return err
			}
			if former := custody.ExecutorID(move.From); former != uuid.Nil && former != custody.ExecutorID(move.To) {
				copies := custody.Leftovers{ID: uuid.New(), Tenant: tenant, Executor: former, Workspaces: []*storedv1.Workspace{move.To}, Superseded: true}
				return insertLeftovers(ctx, queries, copies, 0)
			}
			return nil
		})
	})
	if errors.Is(err, errOvertaken) {
		return nil
	}
	return err
}

// settleLoss needs the workspace's row locked, which keeps any further checkpoint of the generation from counting.
func settleLoss(ctx context.Context, queries *db.Queries, tenant uuid.UUID, move custody.Move) error {
	if !slices.Contains(move.To.GetLostGenerations(), move.From.GetGeneration()) {
		return nil
	}
	rows, err := listRecoverable(ctx, queries, tenant, move.From)
	if err != nil {
		return err
	}
	var lost []uuid.UUID
	for _, row := range rows {
		if slices.Contains(move.Whole, row.ID) {
			continue
		} else if custody.CheckpointState(row.State) == custody.CheckpointStored {
			return errOvertaken
		}
		lost = append(lost, row.ID)
	}
	if _, err := settle(ctx, queries, tenant, custody.CheckpointStored, move.Whole...); err != nil {
		return err
	}
	_, err = settle(ctx, queries, tenant, custody.CheckpointLost, lost...)
	return err
}

func replaceWorkspace(ctx context.Context, queries *db.Queries, tenant uuid.UUID, next *storedv1.Workspace) error {
	payload, err := proto.Marshal(next)
	if err != nil {
		return err
	}
	replaced, err := queries.ReplaceWorkspace(ctx, db.ReplaceWorkspaceParams{
		TenantID: tenant, WorkspaceID: custody.WorkspaceID(next), Generation: next.GetGeneration(), PreviousGeneration: next.GetGeneration() - 1, Workspace: payload,
	})
	if err == nil && replaced == 0 {
		return errOvertaken
	}
	return err
}

func lockWorkspace(ctx context.Context, queries *db.Queries, tenant, id uuid.UUID) (*storedv1.Workspace, error) {
	payload, err := queries.LockWorkspace(ctx, db.LockWorkspaceParams{TenantID: tenant, WorkspaceID: id})
	if err != nil {
		return nil, err
	}
	return decodeWorkspace(payload)
}

// rewind has a workspace start again from a checkpoint, on the same executor.
func rewind(ctx context.Context, queries *db.Queries, tenant, id uuid.UUID, to *executorv1.Checkpoint) error {
	workspace, err := lockWorkspace(ctx, queries, tenant, id)
	if err != nil {
		return err
	}
	next := custody.NextGeneration(workspace)
	next.Base = to
	return replaceWorkspace(ctx, queries, tenant, next)
}

// Garbage says what can leave the object store now that a workspace has been deleted.
func (s *Store) Garbage(ctx context.Context, tenant uuid.UUID, deleted *storedv1.Workspace) (*executorv1.PruneCheckpointsRequest, error) {
	family := custody.FamilyID(deleted)
	payloads, err := s.queries.ListFamily(ctx, db.ListFamilyParams{TenantID: tenant, FamilyID: family})
	if err != nil {
		return nil, wrap("list a workspace's family", err)
	}
	living, err := decodeAll(payloads, decodeWorkspace)
	if err != nil {
		return nil, err
	}
	garbage := &executorv1.PruneCheckpointsRequest{TenantId: tenant.String(), FamilyId: family.String()}
	params := db.ListCheckpointsOfWorkspacesParams{TenantID: tenant, FamilyID: family}
	for _, id := range append(slices.Clone(deleted.GetAncestorIds()), deleted.GetId()) {
		if !slices.ContainsFunc(living, func(workspace *storedv1.Workspace) bool { return workspace.GetId() == id }) {
			garbage.DeletedWorkspaceIds, params.WorkspaceIds = append(garbage.DeletedWorkspaceIds, id), append(params.WorkspaceIds, uuid.MustParse(id))
		}
	}
	if origin := deleted.GetOrigin(); origin != nil && len(living) > 0 {
		garbage.Keep = append(garbage.Keep, origin)
	}
	kept, err := s.queries.ListCheckpointsOfWorkspaces(ctx, params)
	for _, row := range kept {
		garbage.Keep = append(garbage.Keep, &executorv1.Checkpoint{WorkspaceId: row.WorkspaceID.String(), Id: row.ID.String()})
	}
	return garbage, wrap("list the checkpoints that forks keep", err)
}
