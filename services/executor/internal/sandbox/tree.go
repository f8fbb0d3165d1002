package sandbox

import (
	"os"
	"path/filepath"
	"slices"
)

// A tree is the files that a sandbox sees, and as whom. The host's kernel puts it together,
// in namespaces that bubblewrap makes, whichever runtime then runs commands on it.
type tree struct {
	user User
	// links are made in the root before anything is mounted.
	links  []link
	mounts layout
	pins   []string
}

// A link is a symbolic link in a tree's root.
type link struct{ path, to string }

func (h *Host) tree(spec Spec) (tree, error) {
	mounts, err := h.image.layout(spec.User)
	if err != nil {
		return tree{}, err
	}
	for name, target := range map[string]string{"home": Home, "tmp": "/tmp", stateName: stateDir} {
		dir := filepath.Join(spec.Dir, name)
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
	mounts = append(mounts, spec.Mounts...)
	for _, secret := range h.config.Hidden {
		mounts = mounts.hide(secret, h.empty)
	}
	mounts = mounts.ordered()
	links := h.image.links
	if mounts.at("/var/tmp").Target == "" && !mounts.below("/var/tmp") {
		links = append(slices.Clip(links), link{path: "/var/tmp", to: "../tmp"})
	}
	return tree{user: spec.User, links: links, mounts: mounts, pins: spec.Pins}, mounts.makeMountPoints(spec.User)
}
