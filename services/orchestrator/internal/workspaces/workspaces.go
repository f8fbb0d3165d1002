// Package workspaces keeps the executors' files, and the object store's, in step with the store's rows,
// though no transaction spans the two: what is made is first reserved, and what
// is deleted stays on record until it is gone.
package workspaces

import (
	"context"
	"log/slog"
	"net/url"
	"slices"

	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const firstGeneration = 1

// A Keeper makes and removes workspaces.
type Keeper struct {
	Store    *store.Store
	Executor *sandbox.Client
	Logger   *slog.Logger
}

// Reserve records that up to n workspaces, and a thread's files if threadID is not zero, are about to be made.
func (k Keeper) Reserve(ctx context.Context, tenant, threadID uuid.UUID, n int) (custody.Leftovers, error) {
	reservation := custody.Leftovers{ID: uuid.New(), Tenant: tenant, Thread: threadID}
	for range n {
		reservation.Workspaces = append(reservation.Workspaces, &storedv1.Workspace{Id: uuid.NewString(), Generation: firstGeneration})
	}
	return reservation, k.Store.Reserve(ctx, reservation)
}

// Make makes a reservation's nth workspace, and returns the environment to store for it. The agent is its thread's, if any.
func (k Keeper) Make(ctx context.Context, reservation custody.Leftovers, nth int, agent string, spec *spindlev1.EnvironmentSpec) (custody.Environment, error) {
	workspace := proto.CloneOf(reservation.Workspaces[nth])
	var threadID string
	if reservation.Thread != uuid.Nil {
		threadID = reservation.Thread.String()
	}
	created, executor, err := k.Executor.CreateWorkspace(ctx, reservation.Tenant, custody.WorkspaceID(workspace), threadID, agent, spec)
	if err != nil {
		return custody.Environment{}, err
	}
	workspace.ExecutorId, workspace.Placed = executor.String(), true
	workspace.Base, workspace.Origin, workspace.SealedRemote = created.GetOrigin(), created.GetOrigin(), created.GetSealedRemote()
	workspace.OriginBytes = k.originBytes(ctx, reservation.Tenant, workspace)
	environment := &spindlev1.Environment{
		Spec: recorded(spec), Root: created.GetRoot(), Cwd: created.GetCwd(), BaseCommit: created.GetBaseCommit(), System: created.GetSystem(),
	}
	if (spec.GetImage() != nil || spec.GetSetup() != nil) && created.GetSystem() == nil {
		return custody.Environment{}, fault.New(fault.KindUnavailable, "the executor runs a release that has no images or set-up scripts: try again once it has been upgraded")
	}
	return newEnvironment(reservation, environment, workspace), nil
}

// originBytes asks what a new workspace's first files take in the object store. If its executor has just gone, they are not counted.
func (k Keeper) originBytes(ctx context.Context, tenant uuid.UUID, workspace *storedv1.Workspace) int64 {
	id, err := uuid.Parse(workspace.GetOrigin().GetId())
	holder, present := k.Executor.Pool.Find(custody.ExecutorID(workspace))
	if err != nil || !present {
		return 0
	}
	origin := thread.Checkpoint{ID: id, Workspace: custody.WorkspaceID(workspace), Family: custody.FamilyID(workspace)}
	stored, _ := k.Executor.AwaitCheckpoint(ctx, holder, custody.Checkpoint{Checkpoint: origin, Thread: thread.Key{Tenant: tenant}})
	return stored.GetStoredBytes()
}

// Fork returns what a fork at an event has in place of its parent's nth environment: the same one if that
// is shared, the same folder if it is bound, and otherwise the files as they stood. It copies nothing.
func (k Keeper) Fork(ctx context.Context, reservation custody.Leftovers, parent thread.Key, seq int64, nth int, original custody.Environment) (_ custody.Environment, err error) {
	if !original.Own() {
		return original, nil
	}
	workspace := proto.CloneOf(reservation.Workspaces[nth])
	if was := original.Workspace; original.Managed() {
		workspace.AncestorIds = append(slices.Clone(was.GetAncestorIds()), was.GetId())
		workspace.Origin, workspace.OriginBytes, workspace.SealedRemote = was.GetOrigin(), was.GetOriginBytes(), was.GetSealedRemote()
		workspace.Base, err = k.FilesAt(ctx, parent, nth, original, seq)
	} else {
		workspace.ExecutorId, workspace.Placed = was.GetExecutorId(), true
	}
	return newEnvironment(reservation, proto.CloneOf(original.Proto), workspace), err
}

func newEnvironment(reservation custody.Leftovers, environment *spindlev1.Environment, workspace *storedv1.Workspace) custody.Environment {
	environment.Id, environment.CreateTime = workspace.GetId(), timestamppb.Now()
	if reservation.Thread != uuid.Nil {
		environment.ThreadId = reservation.Thread.String()
	}
	return custody.Environment{Proto: environment, Workspace: workspace}
}

// recorded leaves out what was needed only to make the workspace.
func recorded(spec *spindlev1.EnvironmentSpec) *spindlev1.EnvironmentSpec {
	spec = sandbox.WithoutArchive(spec)
	if git := spec.GetGit(); git != nil {
		address, err := url.Parse(git.GetUrl())
		if git.Url = ""; err == nil {
			address.User = nil
			git.Url = address.String()
		}
	}
	return spec
}
