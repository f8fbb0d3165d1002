package thread

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"

	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/machine"
	"github.com/spindle/spindle/services/executor/internal/process"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

// A workspaceCopy is a scratch folder with a copy of a workspace, and a /tmp for each sandbox that shows it.
type workspaceCopy struct {
	*visit
	dir, root string
}

func (c workspaceCopy) files() string { return filepath.Join(c.dir, "files") }

// boxOnCopy starts a sandbox that has a copy in the workspace's place, and a /tmp of its own. done removes them all.
func (v *visit) boxOnCopy(ctx context.Context) (b *box, done func(), err error) {
	if v.registry.Overtime() {
		return nil, nil, errShuttingDown
	}
	c := workspaceCopy{visit: v, root: placeOf(v.scope).Root}
	if c.dir, err = v.registry.config.Data.Scratch(); err != nil {
		return nil, nil, fault.Unready.Errorf("cannot copy the workspace: %w", err)
	}
	remove := func() {
		if err := datadir.RemoveAll(c.dir); err != nil {
			v.registry.config.Logger.Warn("a workspace's copy stays until the executor starts again", "error", err)
		}
	}
	if err = c.fill(ctx); err == nil {
		b, err = c.start(ctx, c.root, c.dropOriginal)
	}
	if err != nil {
		remove()
		return nil, nil, err
	}
	return b, func() { c.stop(b); remove() }, nil
}

// fill copies from within a sandbox, so that the copy has nothing that a command could not read.
func (c workspaceCopy) fill(ctx context.Context) error {
	// cp goes on past a file that it may not read, and then exits with this.
	const someLeftOut = 1
	target := "/tmp/" + rand.Text()
	b, err := c.start(ctx, target, func(*sandbox.Spec) {})
	if err != nil {
		return err
	}
	defer c.stop(b)
	output, code, err := process.Run(ctx, &c.registry.goroutines, b.Sandbox, wire.Command{Script: "command -p cp -a . " + target, Dir: c.root})
	if err == nil && code > someLeftOut {
		return fault.Unready.Errorf("cannot copy the workspace: cp exited with %d: %.500q", code, output)
	}
	return cmp.Or(err, machine.CheckRoom(c.dir))
}

// start starts a sibling of the scope's sandbox that shows the copy at a path.
func (c workspaceCopy) start(ctx context.Context, at string, change func(*sandbox.Spec)) (*box, error) {
	return c.boxBy(ctx, c.dir+" at "+at, func(ctx context.Context) (*box, error) {
		return c.startBoxWith(ctx, func(spec *sandbox.Spec) error {
			change(spec)
			spec.Tmp = filepath.Join(c.dir, rand.Text())
			spec.Mounts = append(spec.Mounts, sandbox.Mount{Source: c.files(), Target: at, Writable: true})
			spec.Stored = []string{spec.Tmp}
			return cmp.Or(os.MkdirAll(c.files(), 0o700), os.Chown(c.files(), spec.User.UID, spec.User.GID))
		})
	})
}

// dropOriginal takes the workspace out of a sandbox, with all that guards its parts, and leaves no other path writable.
func (c workspaceCopy) dropOriginal(spec *sandbox.Spec) {
	outside := func(mounts []sandbox.Mount) []sandbox.Mount {
		return slices.DeleteFunc(slices.Clone(mounts), func(mount sandbox.Mount) bool { return sandbox.Within(mount.Target, c.root) })
	}
	spec.Mounts, spec.Guards, spec.Denied, spec.Pins = outside(spec.Mounts), outside(spec.Guards), outside(spec.Denied), nil
	for i := range spec.Mounts {
		spec.Mounts[i].Writable = false
	}
}

func (c workspaceCopy) stop(b *box) {
	c.lifecycle.Lock()
	defer c.lifecycle.Unlock()
	c.stopBoxes(func(other *box) bool { return other == b })
}
