package replica

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/checkpoint"
	"github.com/spindle/spindle/services/executor/internal/fault"
)

const (
	// probeInterval is how long an upload is waited for before the object store is asked whether it is up.
	probeInterval = 2 * time.Second
	maxDisowned   = 64
)

func familyOf(tenant string, workspace *executorv1.Workspace) checkpoint.Family {
	return checkpoint.Family{Tenant: tenant, ID: cmp.Or(workspace.GetFamilyId(), workspace.GetId())}
}

func refOf(c *executorv1.Checkpoint) checkpoint.Ref {
	return checkpoint.Ref{Workspace: c.GetWorkspaceId(), ID: c.GetId()}
}

func refsOf(checkpoints []*executorv1.Checkpoint) (refs []checkpoint.Ref) {
	for _, c := range checkpoints {
		refs = append(refs, refOf(c))
	}
	return refs
}

// Checkpoint returns nil for the zero Ref.
func Checkpoint(ref checkpoint.Ref) *executorv1.Checkpoint {
	if ref.ID == "" {
		return nil
	}
	return &executorv1.Checkpoint{WorkspaceId: ref.Workspace, Id: ref.ID}
}

// classify says what the checkpoint store's failures mean for a request that needs a workspace.
func classify(err error) error {
	switch {
	case errors.Is(err, checkpoint.ErrUnavailable), errors.Is(err, checkpoint.ErrDiskFull):
		return fault.Unavailable.Errorf("%w", err)
	case errors.Is(err, checkpoint.ErrNotFound), errors.Is(err, checkpoint.ErrDamaged), errors.Is(err, checkpoint.ErrTooLarge):
		return fault.Unready.Errorf("%w", err)
	}
	return err
}

// fetch waits for a checkpoint's upload only as long as the object store is up.
func (k *Keeper) fetch(ctx context.Context, family checkpoint.Family, ref checkpoint.Ref) (checkpoint.Info, error) {
	for patience := probeInterval; ; patience *= 2 {
		limited, cancel := context.WithTimeout(ctx, patience)
		info, err := k.Store.Await(limited, family, ref)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			return info, err
		}
		if _, err := k.Store.Find(ctx, family, []checkpoint.Ref{ref}); err != nil {
			return info, err
		}
	}
}

// Pending counts the checkpoints that have been promised, and are not yet in the object store.
func (k *Keeper) Pending() int {
	return int(k.due.Load()) + k.Store.Pending()
}

// Await returns once a checkpoint is in the object store. One that has not been asked for by now is never taken here.
func (k *Keeper) Await(ctx context.Context, request *executorv1.AwaitCheckpointRequest) (*executorv1.AwaitCheckpointResponse, error) {
	ref := refOf(request.GetCheckpoint())
	p, err := k.place(request.GetTenantId(), ref.Workspace)
	if err != nil {
		return nil, err
	}
	if r := p.disown(ref.ID); r != nil {
		if err := r.settle(ctx); err != nil {
			return nil, err
		}
	}
	info, err := k.Store.Await(ctx, checkpoint.Family{Tenant: request.GetTenantId(), ID: request.GetFamilyId()}, ref)
	if errors.Is(err, checkpoint.ErrNotFound) || errors.Is(err, checkpoint.ErrDamaged) {
		return nil, fault.Lost.Errorf("%w", err)
	}
	return &executorv1.AwaitCheckpointResponse{StoredBytes: info.StoredBytes, Warning: info.Warning}, classify(err)
}

// disown bars later requests for a checkpoint, and returns the copy that may have had an earlier one.
func (p *place) disown(id string) *replica {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.disowned, id) {
		p.disowned = append(p.disowned[max(len(p.disowned)-maxDisowned+1, 0):], id)
	}
	return p.current
}

// Find returns the checkpoints that are whole in the object store, in the order of their capture.
func (k *Keeper) Find(ctx context.Context, request *executorv1.FindCheckpointsRequest) (whole []*executorv1.Checkpoint, err error) {
	refs, err := k.Store.Find(ctx, checkpoint.Family{Tenant: request.GetTenantId(), ID: request.GetFamilyId()}, refsOf(request.GetCheckpoints()))
	for _, ref := range refs {
		whole = append(whole, Checkpoint(ref))
	}
	return whole, classify(err)
}

// Prune frees what deleted workspaces have in the object store.
func (k *Keeper) Prune(ctx context.Context, request *executorv1.PruneCheckpointsRequest) error {
	family := checkpoint.Family{Tenant: request.GetTenantId(), ID: request.GetFamilyId()}
	keep := refsOf(request.GetKeep())
	if len(keep) > 0 { // Some fork lives, and may have to run the family's set-up script again.
		keep = append(keep, bareOf(family))
	}
	return classify(k.Store.Prune(ctx, family, request.GetDeletedWorkspaceIds(), keep))
}
