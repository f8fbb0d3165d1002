package workspace

import (
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/idmap"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

// mountsOf returns the host paths that an environment's commands may read. The operator's
// go with the host's programs, and in an image they could cover that image's own.
func (p *Policy) mountsOf(spec *spindlev1.EnvironmentSpec) ([]sandbox.Mount, error) {
	if spec.GetImage() == nil {
		return p.readable(spec.GetMounts())
	}
	own := *p
	own.shared = nil
	mounts, err := own.readable(spec.GetMounts())
	for _, mount := range mounts {
		if sandbox.InImage(mount.Target) {
			return nil, fault.Invalid.Errorf("%s is among the host's programs, which cannot be mounted in an image", mount.Target)
		}
	}
	return mounts, err
}

// User returns who the sandbox's processes are on the host.
func (v *View) User() idmap.User { return v.spec.User }

// WritesImage reports whether commands may change an image beyond its home. Beside a bound workspace they may not:
// a program that one had replaced could be approved to write .git, whose hooks its owner runs outside any sandbox.
func (v *View) WritesImage() bool { return v.inImage && v.root.Writable && !v.isBound() }

// isImages reports whether a clean path outside the workspace means the image's own, rather than the host's.
func (v *View) isImages(policy *Policy, path string) bool {
	if !v.inImage {
		return false
	}
	_, err := policy.admitExisting(path)
	return err != nil
}

// writesInImage reports whether such a path is writable with no grant.
func (v *View) writesInImage(policy *Policy, path string) bool {
	return (v.WritesImage() || sandbox.Within(path, v.home)) && v.isImages(policy, path)
}
