package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/filetree"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

// A Policy is the operator's word on which host paths sandboxes may have.
type Policy struct {
	allowed, hidden []string
	// shared are the paths that every sandbox may read, as the operator gave them.
	shared []string
	// pinned has where each of those led at the start, if a command could change that.
	pinned map[string]string
	// closed means that nothing is allowed because of who the tenant is.
	closed bool
}

// NewPolicy checks the operator's paths. Nothing in a hidden folder is ever allowed.
func NewPolicy(allowDirs, mounts, hidden []string) (*Policy, error) {
	p := &Policy{pinned: map[string]string{}}
	var err error
	if p.allowed, err = realFolders(allowDirs); err != nil {
		return nil, fmt.Errorf("cannot allow a folder: %w", err)
	}
	if hidden, err = realFolders(hidden); err != nil {
		return nil, fmt.Errorf("cannot hide a folder: %w", err)
	}
	for _, dir := range slices.Sorted(slices.Values(hidden)) {
		if !within(dir, p.hidden) {
			p.hidden = append(p.hidden, dir)
		}
	}
	for _, path := range mounts {
		if path, err = filepath.Abs(path); err != nil {
			return nil, err
		}
		p.shared = append(p.shared, path)
		mount, err := resolve(path)
		if err == nil {
			err = p.checkExposure(mount.Source)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot mount %s: %w", path, err)
		}
		for step := path; step != filepath.Dir(step); step = filepath.Dir(step) {
			if within(locate(filepath.Dir(step)).Source, p.allowed) {
				p.pinned[path] = mount.Source
			}
		}
	}
	return p, nil
}

// Hidden returns the real paths of the outermost folders that no sandbox may see.
func (p *Policy) Hidden() []string { return p.hidden }

func realFolders(paths []string) ([]string, error) {
	var folders []string
	for _, path := range paths {
		mount, err := resolve(path)
		if err != nil {
			return nil, err
		}
		if !mount.Checked.IsDir() {
			return nil, fmt.Errorf("%s is not a folder", path)
		}
		folders = append(folders, mount.Source)
	}
	return folders, nil
}

// resolve returns a read-only mount of a file at its real path. The path and
// the identity come from one descriptor, so no swap can set them apart.
func resolve(path string) (sandbox.Mount, error) {
	file, err := os.OpenFile(path, unix.O_PATH, 0)
	if err != nil {
		return sandbox.Mount{}, err
	}
	defer file.Close()
	actual, err1 := os.Readlink(filetree.PathOf(file))
	info, err2 := file.Stat()
	return sandbox.Mount{Source: actual, Target: actual, Checked: info}, errors.Join(err1, err2)
}

// locate is resolve for a path that may not exist. Then the mount has no
// Checked, and tells where the file would be.
func locate(path string) sandbox.Mount {
	mount, err := resolve(path)
	if err != nil && path != filepath.Dir(path) {
		actual := filepath.Join(locate(filepath.Dir(path)).Source, filepath.Base(path))
		return sandbox.Mount{Source: actual, Target: actual}
	}
	return mount
}

func within(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return sandbox.Within(path, dir) })
}

func (p *Policy) checkExposure(actual string) error {
	if within(actual, p.hidden) {
		return fault.Denied.Errorf("%s holds Spindle's own data", actual)
	}
	if sandbox.Reserved(actual) {
		return fault.Invalid.Errorf("%s would cover a part of the sandbox: choose a narrower folder", actual)
	}
	return nil
}

// admit locates a tenant's path. A refusal tells nothing of the host, not even
// whether the path exists.
func (p *Policy) admit(path string) (sandbox.Mount, error) {
	if !filepath.IsAbs(path) {
		return sandbox.Mount{}, fault.Invalid.Errorf("%q is not an absolute path", path)
	}
	mount := locate(filepath.Clean(path))
	if p.closed {
		return mount, fault.Denied.Errorf("%s is on the host, and the operator has not allowed this tenant host_folders", path)
	}
	if !within(mount.Source, p.allowed) {
		return mount, fault.Denied.Errorf("%s is outside the allowed folders: the operator can add one with --allow-dir", path)
	}
	return mount, p.checkExposure(mount.Source)
}

// admitExisting is admit for a path that must be there.
func (p *Policy) admitExisting(path string) (sandbox.Mount, error) {
	mount, err := p.admit(path)
	if err == nil && mount.Checked == nil {
		err = fault.Invalid.Errorf("%s: %w", path, fs.ErrNotExist)
	}
	return mount, err
}

// readable returns the mounts for the operator's paths and for a tenant's.
// A path that goes through a link is shown both as given and where it leads.
func (p *Policy) readable(paths []string) ([]sandbox.Mount, error) {
	var mounts, aliases []sandbox.Mount
	add := func(mount sandbox.Mount, given string) {
		mounts, aliases = append(mounts, mount), append(aliases, alias(mount, given)...)
	}
	for _, path := range p.shared {
		// A toolchain that has been removed since the start must not stop every sandbox.
		if mount, err := resolve(path); err == nil && p.checkExposure(mount.Source) == nil && cmp.Or(p.pinned[path], mount.Source) == mount.Source {
			add(mount, path)
		}
	}
	for _, path := range paths {
		mount, err := p.admitExisting(path)
		if err != nil {
			return nil, err
		}
		add(mount, path)
	}
	return append(mounts, aliases...), nil
}

// alias returns a mount's twin at the path that was given for it, if it needs one and can have one.
func alias(mount sandbox.Mount, given string) []sandbox.Mount {
	if mount.Target = filepath.Clean(given); mount.Target == mount.Source || sandbox.Reserved(mount.Target) {
		return nil
	}
	return []sandbox.Mount{mount}
}

// bind returns the real path of a working folder, and the nearest allowed git root around it.
func (p *Policy) bind(cwd string) (root, actual string, err error) {
	mount, err := p.admitExisting(cwd)
	if err != nil {
		return "", "", err
	}
	if !mount.Checked.IsDir() {
		return "", "", fault.Invalid.Errorf("%s is not a folder", cwd)
	}
	for dir := mount.Source; within(dir, p.allowed) && !sandbox.Reserved(dir); dir = filepath.Dir(dir) {
		if isGitRoot(dir) {
			return dir, mount.Source, nil
		}
	}
	return mount.Source, mount.Source, nil
}

// addReadable adds to a sandbox's mounts those that it does not show already.
func addReadable(mounts, readable []sandbox.Mount) []sandbox.Mount {
	outermostFirst := func(a, b sandbox.Mount) int { return cmp.Compare(a.Target, b.Target) }
	for _, mount := range slices.SortedStableFunc(slices.Values(readable), outermostFirst) {
		if !shows(mounts, mount.Target) && !sandbox.InImage(mount.Target) {
			mounts = append(mounts, mount)
		}
	}
	return mounts
}

func shows(mounts []sandbox.Mount, path string) bool {
	return slices.ContainsFunc(mounts, func(mount sandbox.Mount) bool { return sandbox.Within(path, mount.Target) })
}

// Surround adds the operator's mounts to those of a job.
func (p *Policy) Surround(mounts ...sandbox.Mount) []sandbox.Mount {
	shared, _ := p.readable(nil) // Only a tenant's paths can fail.
	return addReadable(mounts, shared)
}
