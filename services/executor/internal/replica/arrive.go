package replica

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/google/uuid"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/checkpoint"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/idmap"
	"github.com/spindle/spindle/services/executor/internal/machine"
)

const restoreTimeout = time.Hour

// Made is how a workspace began.
type Made struct {
	Origin checkpoint.Ref
	Filled
}

// Filled is what there is to say of a new workspace's files.
type Filled struct {
	// Root is where commands see them. It is empty for the usual place.
	Root string
	// BaseCommit is what is checked out, if anything.
	BaseCommit string
	System     *spindlev1.System
}

// A Filler puts a new workspace's files in an empty folder. It may call keepBare, to have them kept as they are then for RestoreBare.
type Filler func(files string, keepBare func() error) (Filled, error)

// bareOf names the checkpoint that keepBare takes, of the workspace that a family began with.
func bareOf(family checkpoint.Family) checkpoint.Ref {
	return checkpoint.Ref{Workspace: family.ID, ID: "bare"}
}

// Create makes a workspace's first generation unless it has done so, and returns once
// its files are in the object store. Without a Filler it is empty, and has no origin.
func (k *Keeper) Create(ctx context.Context, tenant, id string, fill Filler) (Made, error) {
	p, err := k.place(tenant, id)
	if err != nil {
		return Made{}, err
	}
	k.active.Add(1)
	defer k.active.Add(-1)
	unlock, err := p.lock(ctx)
	if err != nil {
		return Made{}, err
	}
	made, err := p.create(ctx, fill)
	unlock()
	if err == nil && made.Origin.ID != "" {
		_, err = k.fetch(ctx, checkpoint.Family{Tenant: tenant, ID: id}, made.Origin)
	}
	return made, classify(err)
}

func (p *place) create(ctx context.Context, fill Filler) (Made, error) {
	switch known, _ := p.state(); {
	case known.Made != nil:
		return *known.Made, nil
	case known.Generation > 0:
		return Made{}, fault.Invalid.Errorf("workspace %s was made elsewhere", p.id)
	}
	if err := machine.CheckRoom(p.keeper.Data.Path); err != nil {
		return Made{}, err
	}
	made, err := p.fill(ctx, fill)
	if err == nil {
		err = p.settle(record{Generation: firstGeneration, Family: p.id, Made: &made}, progress{Last: made.Origin})
	}
	if err != nil {
		return Made{}, errors.Join(err, p.forget(), p.keeper.Data.Discard(p.dir))
	}
	return made, nil
}

func (p *place) fill(ctx context.Context, fill Filler) (made Made, err error) {
	user := idmap.Unprivileged()
	if err := cmp.Or(os.MkdirAll(p.dir, 0o700), os.Mkdir(p.files(), 0o755), os.Chown(p.files(), user.UID, user.GID)); err != nil || fill == nil {
		return made, err
	}
	keepBare := func() error { return p.tree(p.id).Capture(ctx, bareOf(checkpoint.Family{ID: p.id}).ID, nil) }
	if made.Filled, err = fill(p.files(), keepBare); err != nil {
		return made, err
	}
	made.Origin = checkpoint.Ref{Workspace: p.id, ID: uuid.NewString()}
	return made, p.tree(p.id).Capture(ctx, made.Origin.ID, nil)
}

func (p *place) tree(family string) checkpoint.Tree {
	return p.keeper.Store.Tree(checkpoint.Family{Tenant: p.tenant, ID: family}, p.id, p.files())
}

// admit refuses a generation that can never be here again.
func (p *place) admit(generation int64) error {
	switch known, _ := p.state(); {
	case known.deleted:
		return fault.Unready.Errorf("workspace %s has been deleted", p.id)
	case known.hasLeft(generation):
		return p.departed(generation)
	}
	return nil
}

func (p *place) departed(generation int64) error {
	return fault.Departed.Errorf("generation %d of workspace %s has left this executor", generation, p.id)
}

// open makes sure of a generation's copy. It restores over an older one, which saves fetching what they share.
func (p *place) open(workspace *executorv1.Workspace) error {
	next, current := p.state()
	if err := p.admit(workspace.GetGeneration()); err != nil || current != nil && current.generation == workspace.GetGeneration() {
		return err
	}
	if next.Generation != workspace.GetGeneration() {
		next.Generation = workspace.GetGeneration()
		if err := p.vacate(next); err != nil {
			return err
		}
	}
	next.Family = familyOf(p.tenant, workspace).ID
	ctx, cancel := context.WithTimeout(p.keeper.life, restoreTimeout)
	defer cancel()
	starts, err := p.restore(ctx, workspace)
	if err == nil {
		err = p.settle(next, progress{Last: refOf(workspace.GetBase()), Starts: starts})
	}
	if err != nil {
		return errors.Join(err, p.removeFiles())
	}
	return nil
}

// restore passes through the starting point of each turn that the base has a note of, and marks it there.
func (p *place) restore(ctx context.Context, workspace *executorv1.Workspace) (starts starts, err error) {
	family, base := familyOf(p.tenant, workspace), refOf(workspace.GetBase())
	if err := machine.CheckRoom(p.keeper.Data.Path); err != nil {
		return nil, err
	}
	if base.ID != "" {
		info, err := p.keeper.fetch(ctx, family, base)
		if err != nil {
			return nil, err
		}
		if base.Workspace == p.id { // Otherwise the turns are those of the workspace that this is a fork of.
			starts = decodeStarts(info.Note)
		}
	}
	if err := p.forget(); err != nil {
		return nil, err
	}
	tree := p.tree(family.ID)
	for i := range starts {
		if err := p.revisit(ctx, workspace, tree, &starts[i]); err != nil {
			return nil, err
		}
	}
	_, err = tree.Restore(ctx, base, idmap.Unprivileged())
	return starts, err
}

// revisit fails only if trying again may help. Otherwise the turn loses a part of its diff.
func (p *place) revisit(ctx context.Context, workspace *executorv1.Workspace, tree checkpoint.Tree, s *start) error {
	if s.Unknown {
		s.Lost = true
		return nil
	}
	_, err := tree.Restore(ctx, checkpoint.Ref{Workspace: s.Workspace, ID: s.Checkpoint}, idmap.Unprivileged())
	if err == nil {
		err = p.keeper.threads.MarkRestored(p.tenant, workspace, p.files(), s.Thread, s.Turn)
	}
	if s.Lost = err != nil; fault.KindOf(classify(err)) == fault.Unavailable || ctx.Err() != nil {
		return err
	}
	return nil
}

// RestoreOrigin makes a folder with the files that a workspace began with.
func (k *Keeper) RestoreOrigin(ctx context.Context, tenant string, workspace *executorv1.Workspace, dir string) error {
	return k.restoreCopy(ctx, tenant, workspace, refOf(workspace.GetOrigin()), workspace.GetId()+".origin", dir)
}

// RestoreBare makes a folder with the files that a workspace had before its set-up script ran.
func (k *Keeper) RestoreBare(ctx context.Context, tenant string, workspace *executorv1.Workspace, dir string) error {
	return k.restoreCopy(ctx, tenant, workspace, bareOf(familyOf(tenant, workspace)), workspace.GetId()+".bare", dir)
}

// restoreCopy goes by a name of its own in the checkpoint store, until it returns.
func (k *Keeper) restoreCopy(ctx context.Context, tenant string, workspace *executorv1.Workspace, ref checkpoint.Ref, name, dir string) error {
	err := machine.CheckRoom(k.Data.Path)
	if err == nil {
		_, err = k.Store.Tree(familyOf(tenant, workspace), name, dir).Restore(ctx, ref, idmap.Unprivileged())
	}
	return classify(errors.Join(err, k.Store.Forget(k.life, tenant, name)))
}
