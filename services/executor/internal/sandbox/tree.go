package sandbox

import (
	"os"
	"slices"

	"github.com/spindle/spindle/services/executor/internal/idmap"
)

const maxSharedMemoryBytes = 1 << 30

// A tree is the files that a sandbox sees, and as whom. The host's kernel puts it together,
// in namespaces that bubblewrap makes, whichever runtime then runs commands on it.
type tree struct {
	user idmap.User
	// root, if set, is also the first of the mounts. The init then starts on the scaffold and the links, and leaves them behind.
	root     *Root
	scaffold layout
	// links are made in the root before anything is mounted.
	links  []link
	mounts layout
	pins   []string
	// sharedMemoryBytes is the size of /dev/shm.
	sharedMemoryBytes int64
}

// A link is a symbolic link in a tree's root.
type link struct{ path, to string }

func (h *Host) tree(spec Spec) (tree, error) {
	mounts, err := h.image.layout(spec.User)
	if err != nil {
		return tree{}, err
	}
	t := tree{user: spec.User, root: spec.Root, links: h.image.links, pins: spec.Pins}
	// No command can be ended to free /dev/shm, so it leaves them half of the memory.
	t.sharedMemoryBytes = min(maxSharedMemoryBytes, spec.Limits.MemoryBytes/2)
	own := map[string]string{homeName: Home, tmpName: "/tmp", stateName: stateDir}
	if t.root != nil {
		delete(own, homeName)
		t.scaffold, mounts = scaffoldOf(mounts), t.root.mounts(spec.folder(tmpName))
		if err := t.root.makeKernelFolders(spec.User); err != nil {
			return tree{}, err
		}
	}
	for name, target := range own {
		if spec.Bare {
			mounts = append(mounts, Mount{Source: h.empty, Target: target})
			continue
		}
		dir := spec.folder(name)
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return tree{}, err
		}
		if err := os.Chown(dir, spec.User.UID, spec.User.GID); err != nil {
			return tree{}, err
		}
		mounts = append(mounts, Mount{Source: dir, Target: target, Writable: true, private: true})
	}
	for target, source := range map[string]string{Inputs: spec.Inputs, Skills: spec.Skills} {
		if source != "" {
			mounts = append(mounts, Mount{Source: source, Target: target})
		}
	}
	for target, source := range h.config.Exit.Mounts {
		mounts = append(mounts, Mount{Source: source, Target: target})
	}
	mounts = append(mounts, spec.Mounts...)
	for _, denied := range spec.Denied {
		cover := Mount{Source: os.DevNull, Target: denied.Target} // A device, which git and grep pass over, and which opens on no such mount.
		if denied.Checked.IsDir() {
			cover.Source = h.sealed
		}
		mounts = append(mounts, cover)
	}
	for _, secret := range h.config.Hidden {
		mounts = mounts.hide(secret, h.empty)
	}
	t.mounts = mounts.ordered()
	if mounts.at("/var/tmp").Target == "" && !mounts.below("/var/tmp") {
		t.links = append(slices.Clip(t.links), link{path: "/var/tmp", to: "../tmp"})
	}
	return t, t.mounts.makeMountPoints(spec.User)
}
