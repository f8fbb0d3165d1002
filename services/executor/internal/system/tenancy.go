package system

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"

	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/filetree"
	"github.com/spindle/spindle/services/executor/internal/overlay"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

// What a Stay keeps in its Dir.
const (
	overlaysName = "overlays"
	// furnishedName has the variables that go with a home, once that has the script's files.
	furnishedName = "furnished.json"
)

// A Stay is one thread's use of an environment that has been made.
type Stay struct {
	Site
	// Dir is that of the thread's sandboxes there.
	Dir string
	// Generation is the workspace's. What commands change in an image lasts as long as that.
	Generation int64
	// RestoreBare makes a folder with a managed workspace's files as the script first found them.
	RestoreBare func(ctx context.Context, dir string) error
}

// A tenancy is a Stay's system, which all its sandboxes share.
type tenancy struct {
	// users is under the builder's lock.
	users int
	// changing is held by whoever sets or clears the rest.
	changing chan struct{}
	system   *system
	// root is nil until a sandbox needs an image.
	root *overlay.Overlay
}

// Ready does now whatever would make the start of a sandbox slow: it may pull the image, and run the script again.
// None of that is evicted until release.
func (b *Builder) Ready(ctx context.Context, stay Stay) (release func(), _ error) {
	leave, err := b.enter(ctx, stay, func(t *tenancy) error {
		release = t.system.lease.Copy().Release
		return nil
	})
	if err == nil {
		leave()
	}
	return release, err
}

// Equip gives a sandbox its environment's system, and adds to its Release. An image's home is writable in any case.
func (b *Builder) Equip(ctx context.Context, stay Stay, spec *sandbox.Spec, writable bool) error {
	leave, err := b.enter(ctx, stay, func(t *tenancy) (err error) {
		if t.system.image != nil && t.root == nil {
			t.root, err = t.system.mount(stay)
		}
		t.system.equip(spec, t.root, writable)
		return err
	})
	if release := spec.Release; err == nil {
		spec.Release = func() {
			release()
			leave()
		}
	}
	return err
}

// enter calls use with a Stay's tenancy, which then has its system and lasts until leave.
func (b *Builder) enter(ctx context.Context, stay Stay, use func(*tenancy) error) (leave func(), err error) {
	b.mu.Lock()
	t := cmp.Or(b.tenancies[stay.overlayDir()], &tenancy{changing: make(chan struct{}, 1)})
	b.tenancies[stay.overlayDir()] = t
	t.users++
	b.mu.Unlock()
	leave = func() { b.leave(stay.overlayDir(), t) }
	select {
	case t.changing <- struct{}{}:
		if t.system == nil {
			t.system, err = b.reopen(ctx, stay)
		}
		if err == nil {
			err = use(t)
		}
		<-t.changing
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		leave()
	}
	return leave, err
}

// leave keeps the last user's place while it unmounts, so that no second overlay is mounted on the same folder meanwhile.
func (b *Builder) leave(key string, t *tenancy) {
	b.mu.Lock()
	if t.users > 1 {
		t.users--
		b.mu.Unlock()
		return
	}
	t.changing <- struct{}{} // Nobody else can have it.
	b.mu.Unlock()
	if t.root != nil {
		t.root.Close()
	}
	if t.system != nil {
		t.system.lease.Release()
	}
	t.root, t.system = nil, nil
	b.mu.Lock()
	defer b.mu.Unlock()
	<-t.changing
	if t.users--; t.users == 0 {
		delete(b.tenancies, key)
	}
}

// reopen puts together the system that an environment was made with.
func (b *Builder) reopen(ctx context.Context, stay Stay) (*system, error) {
	s, err := b.begin(ctx, stay.Site, stay.Environment.GetSystem().GetImage())
	if err == nil && stay.Environment.GetSystem().GetSetupKey() != "" {
		if s.image != nil {
			err = s.addResult(ctx, stay.RestoreBare)
		} else {
			err = s.furnishHome(ctx, stay)
		}
		if err != nil {
			s.lease.Release()
		}
	}
	if fault.KindOf(err) == fault.Invalid { // It is no fault of this request.
		err = fault.Unready.Errorf("cannot prepare the environment on this executor: %w", err)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// furnishHome copies what the script left in its home to a thread's, once.
func (s *system) furnishHome(ctx context.Context, stay Stay) error {
	record, home := filepath.Join(stay.Dir, furnishedName), sandbox.HomeIn(stay.Dir)
	if saved, err := os.ReadFile(record); err == nil && json.Unmarshal(saved, &s.variables) == nil {
		return nil
	}
	if err := cmp.Or(os.MkdirAll(home, 0o700), s.addResult(ctx, stay.RestoreBare)); err != nil {
		return err
	}
	if err := filetree.Copy(ctx, s.home, home, s.owner, budgetIn(home, resultName)); err != nil {
		return err
	}
	return s.Workspaces.Jobs.Data.WriteRecord(record, s.variables, false)
}

func (stay Stay) overlayDir() string {
	return filepath.Join(stay.Dir, overlaysName, strconv.FormatInt(stay.Generation, 10))
}

// mount first removes the changes of earlier generations, so that a workspace
// which moves, or is reverted, loses them whether or not it changes executors.
func (s *system) mount(stay Stay) (*overlay.Overlay, error) {
	if _, err := os.Stat(stay.overlayDir()); err != nil {
		if err := datadir.RemoveAll(filepath.Dir(stay.overlayDir())); err != nil {
			return nil, err
		}
	}
	return overlay.Mount(stay.overlayDir(), s.layers, s.owner)
}
