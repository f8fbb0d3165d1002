package workspace

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

func (v *View) grant(policy *Policy, paths []string, git gitDir, readable []sandbox.Mount) error {
	shown := v.shown(git, readable)
	for _, path := range paths {
		if path = filepath.Clean(path); (policy.isScratch(path) || v.writesInImage(policy, path)) && !shows(shown, path) {
			continue
		}
		mount, err := v.locateGrant(policy, path, git)
		if err := cmp.Or(err, v.refuseLinks(path, policy.allowed)); err != nil {
			return err
		}
		mount.Writable = true
		v.root.Writable = v.root.Writable || v.root.Source == mount.Source || v.isBound() && sandbox.Within(v.root.Source, mount.Source)
		v.grants = append(v.grants, mount)
	}
	return nil
}

// refuseLinks keeps a path meaning what the person who allowed it read. A command
// may have made any link in the workspace or in the other folders, but for a protected name.
func (v *View) refuseLinks(path string, others []string) error {
	onHost := path
	if !v.isBound() && sandbox.Within(path, v.root.Target) {
		onHost = v.root.Source + path[len(v.root.Target):]
	}
	for step := onHost; step != filepath.Dir(step); step = filepath.Dir(step) {
		if info, err := os.Lstat(step); err != nil || info.Mode()&fs.ModeSymlink == 0 {
			continue
		}
		folder := locate(filepath.Dir(step)).Source
		protected := v.isBound() && folder == v.root.Source && slices.Contains(protectedNames, filepath.Base(step))
		if !protected && (sandbox.Within(folder, v.root.Source) || within(folder, others)) {
			return fault.Denied.Errorf("%s goes through a symbolic link: name the path that it leads to", path)
		}
	}
	return nil
}

func (v *View) isBound() bool { return v.root.Source == v.root.Target }

func (v *View) locateGrant(policy *Policy, path string, git gitDir) (sandbox.Mount, error) {
	if !v.isBound() && sandbox.Within(path, v.root.Target) {
		mount := locate(v.root.Source + path[len(v.root.Target):])
		if !sandbox.Within(mount.Source, v.root.Source) {
			return mount, fault.Denied.Errorf("%s leads out of the workspace", path)
		}
		mount.Target = v.root.Target + mount.Source[len(v.root.Source):]
		return mount, nil
	}
	mount, err := policy.admit(path)
	if git.vouched && sandbox.Within(mount.Source, git.Source) {
		err = policy.checkExposure(mount.Source)
	}
	if err == nil && !v.isBound() && sandbox.Within(mount.Target, v.root.Target) {
		err = fault.Denied.Errorf("%s leads to a host path that the workspace covers", path)
	}
	return mount, err
}

// granted reports whether a grant names this very path.
func (v *View) granted(path string) bool {
	return slices.ContainsFunc(v.grants, func(grant sandbox.Mount) bool { return grant.Target == path })
}

// shown lists the mounts so far.
func (v *View) shown(git gitDir, readable []sandbox.Mount) []sandbox.Mount {
	shown := slices.Concat(readable, v.grants, []sandbox.Mount{v.root})
	if git.Checked != nil {
		shown = append(shown, git.Mount)
	}
	return shown
}

// reveal adds to the readable mounts those for paths that the sandbox would not show otherwise.
func (v *View) reveal(policy *Policy, paths []string, git gitDir, readable []sandbox.Mount) ([]sandbox.Mount, error) {
	shown := v.shown(git, readable)
	for _, path := range paths {
		path = filepath.Clean(path)
		actual := path
		if v.isBound() && sandbox.Within(path, v.root.Target) { // A link may lead out of it.
			actual = locate(path).Source
		}
		if sandbox.Builtin(actual) || shows(shown, actual) || policy.isScratch(path) || v.isImages(policy, path) {
			continue
		}
		mount, err := policy.admitExisting(path)
		if err := cmp.Or(err, v.refuseLinks(path, policy.allowed)); err != nil {
			return nil, err
		}
		readable = append(append(readable, mount), alias(mount, path)...)
	}
	return readable, nil
}

// isScratch reports whether a clean path means the sandbox's own home or /tmp, rather than the host's.
// It means the host's if it shares its first folder there with an allowed one, or is allowed and exists.
func (p *Policy) isScratch(path string) bool {
	at := slices.IndexFunc(sandbox.Scratch, func(dir string) bool { return sandbox.Within(path, dir) })
	if at < 0 || path == sandbox.Scratch[at] {
		return at >= 0
	}
	first, _, _ := strings.Cut(path[len(sandbox.Scratch[at])+1:], "/")
	if slices.ContainsFunc(p.allowed, func(dir string) bool { return sandbox.Within(dir, sandbox.Scratch[at]+"/"+first) }) {
		return false
	}
	_, err := p.admitExisting(path)
	return err != nil
}
