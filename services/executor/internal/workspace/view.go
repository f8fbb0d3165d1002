package workspace

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/spindle/spindle/internal/outbound"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/idmap"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

// protectedNames hold what a user's own tools would run or obey outside any sandbox.
var protectedNames = []string{".git", ".codex", ".agents"}

// A View is what one set of permissions shows of a workspace and of the host.
type View struct {
	spec        sandbox.Spec
	root        sandbox.Mount
	permissions *spindlev1.Permissions
	// grants are the paths that may be written. One that does not exist has no Checked.
	grants []sandbox.Mount
	// protected are the paths in the workspace that are read-only, whether or not they exist.
	protected []string
	// inImage means that an image gives the sandbox its programs, and its home.
	inImage bool
	home    string
}

// View checks a request for a sandbox. It changes nothing. A managed workspace is at files,
// and if that is empty the view is good only as a check of what needs no files.
func (s *Store) View(files string, workspace *executorv1.Workspace, permissions *spindlev1.Permissions) (*View, error) {
	source := workspace.GetEnvironment().GetSpec()
	v := &View{permissions: permissions, spec: sandbox.Spec{User: idmap.Unprivileged(), Env: source.GetEnv(), AllowedHosts: permissions.GetAllowedHosts(), DeniedHosts: permissions.GetDeniedHosts()}}
	v.spec.Defaults = map[string]string{}
	v.inImage, v.home = source.GetImage() != nil, cmp.Or(workspace.GetEnvironment().GetSystem().GetHome(), sandbox.Home)
	var err error
	if source.GetBound() != nil {
		err = v.bindRoot(s.Policy, workspace.GetEnvironment().GetRoot())
	} else {
		v.root, err = managed(files, cmp.Or(workspace.GetEnvironment().GetRoot(), ManagedRoot))
	}
	if err != nil {
		return nil, err
	}
	if err := v.setMode(permissions.GetSandboxMode()); err != nil {
		return nil, err
	}
	var git gitDir
	if source.GetBound() != nil {
		if linked, ok := s.Policy.linkedGitDir(v.root.Target); ok {
			git = linked
		}
	}
	for _, path := range source.GetMounts() {
		if err := v.refuseLinks(filepath.Clean(path), nil); err != nil {
			return nil, err
		}
	}
	readable, err := s.Policy.mountsOf(source)
	if err != nil {
		return nil, err
	}
	if err := v.grant(s.Policy, permissions.GetWritablePaths(), git, readable); err != nil {
		return nil, err
	}
	if source.GetBound() != nil {
		v.protect(git, permissions.GetSandboxMode() == spindlev1.SandboxMode_SANDBOX_MODE_DANGER_FULL_ACCESS)
	}
	if readable, err = v.reveal(s.Policy, permissions.GetReadablePaths(), git, readable); err != nil {
		return nil, err
	}
	return v, v.assemble(readable)
}

func (v *View) bindRoot(policy *Policy, root string) (err error) {
	if v.root, err = policy.admit(root); err != nil {
		return err
	}
	if v.root.Checked == nil || !v.root.Checked.IsDir() || v.root.Source != root {
		return fault.Unready.Errorf("the workspace's folder %s is gone", root)
	}
	if owner := v.root.Checked.Sys().(*syscall.Stat_t); os.Geteuid() == 0 && owner.Uid == 0 {
		v.spec.User = idmap.User{}
	} else if os.Geteuid() == 0 {
		v.spec.User = idmap.User{UID: int(owner.Uid), GID: int(owner.Gid)}
	}
	return nil
}

func (v *View) setMode(mode spindlev1.SandboxMode) error {
	if _, err := outbound.ParseHosts(v.spec.AllowedHosts); err != nil {
		return fault.Invalid.Errorf("allowed_hosts: %w", err)
	}
	if _, err := outbound.ParseHosts(v.spec.DeniedHosts); err != nil {
		return fault.Invalid.Errorf("denied_hosts: %w", err)
	}
	switch mode {
	case spindlev1.SandboxMode_SANDBOX_MODE_READ_ONLY:
	case spindlev1.SandboxMode_SANDBOX_MODE_UNSPECIFIED, spindlev1.SandboxMode_SANDBOX_MODE_WORKSPACE_WRITE:
		v.root.Writable = true
	case spindlev1.SandboxMode_SANDBOX_MODE_DANGER_FULL_ACCESS:
		v.root.Writable, v.spec.AllowedHosts = true, []string{"*"}
	default:
		return fault.Invalid.Errorf("sandbox_mode %d is unknown", mode)
	}
	return nil
}

// protect decides on a bound workspace's protected names, and on the repository behind a .git file.
func (v *View) protect(git gitDir, fullAccess bool) {
	for _, name := range protectedNames {
		if v.root.Writable && !fullAccess {
			v.protectName(name)
		}
	}
	if v.root.Writable && !fullAccess && !v.granted(filepath.Join(v.root.Target, ".git")) {
		for _, name := range submoduleGits(v.root.Target) {
			v.protectName(name)
		}
	}
	if fullAccess || len(v.grants) > 0 {
		// A sibling with fewer rights may have written the home's, and git runs what its settings name.
		v.spec.Defaults["GIT_CONFIG_GLOBAL"] = "/dev/shm/gitconfig"
	}
	if git.Checked == nil {
		return
	}
	dotGitWritable := fullAccess || v.granted(filepath.Join(v.root.Target, ".git"))
	inside := sandbox.Within(git.Target, v.root.Target)
	switch {
	case dotGitWritable && (git.vouched || inside):
		git.Writable = true
		v.grants = append(v.grants, git.Mount)
	case inside && !v.granted(git.Target):
		v.protected = append(v.protected, git.Target)
	case !v.writable(git.Target):
		v.spec.Mounts = append(v.spec.Mounts, git.Mount)
	}
}

// protectName protects what a name leads to, and the links and folders by which it gets there.
func (v *View) protectName(name string) {
	steps, end := trail(v.root.Target, name)
	if v.granted(end) {
		return
	}
	inside := func(path string) bool { return path != v.root.Target && sandbox.Within(path, v.root.Target) }
	if inside(end) {
		v.protected = append(v.protected, end)
	}
	for _, step := range steps {
		if inside(step) && step != end && !slices.Contains(v.spec.Pins, step) {
			v.spec.Pins = append(v.spec.Pins, step)
		}
	}
}

// writable reports whether the mounts so far, or a grant that exists, let a path be written.
func (v *View) writable(path string) bool {
	return slices.ContainsFunc(v.grants, func(grant sandbox.Mount) bool {
		return grant.Checked != nil && sandbox.Within(path, grant.Target) && (!within(path, v.protected) || within(grant.Target, v.protected))
	}) || v.root.Writable && sandbox.Within(path, v.root.Target) && !within(path, v.protected)
}

// assemble lists the mounts, leaving out any that would add nothing.
func (v *View) assemble(readable []sandbox.Mount) error {
	for _, grant := range v.grants {
		unknown := v.root.Checked == nil && sandbox.Within(grant.Target, v.root.Target)
		if grant.Checked == nil && !unknown && !v.writable(grant.Target) {
			return fault.Invalid.Errorf("cannot make %s writable: %w; grant a folder above it", grant.Target, fs.ErrNotExist)
		}
		needless := v.root.Writable && sandbox.Within(grant.Target, v.root.Target) && !within(grant.Target, v.protected)
		if grant.Checked != nil && !needless {
			v.spec.Mounts = append(v.spec.Mounts, grant)
		}
	}
	v.spec.Mounts = addReadable(append(v.spec.Mounts, v.root), readable)
	return nil
}

// Open returns the view as a sandbox's Spec, which lacks only its Dir, Inputs and Skills.
// The Spec's Release must be called, as sandbox.Host.Start does.
func (v *View) Open() (sandbox.Spec, error) {
	spec := v.spec
	var held []*placeholder
	spec.Release = func() {
		for _, placeholder := range held {
			placeholder.release()
		}
	}
	for _, path := range v.protected {
		placeholder, err := holdPlace(path, spec.User)
		if err != nil {
			spec.Release()
			return spec, fault.Unready.Errorf("cannot protect %s: %w", path, err)
		}
		if placeholder != nil {
			held = append(held, placeholder)
		}
		if placeholder != nil && filepath.Base(path) == ".git" {
			// Go would take the empty folder for a broken repository, and refuse to build.
			spec.Defaults["GOFLAGS"] = "-buildvcs=false"
		}
		if mount := locate(path); mount.Checked != nil && mount.Source == path {
			spec.Mounts, spec.Guards = append(spec.Mounts, mount), append(spec.Guards, mount)
		}
	}
	err := v.restrict(&spec)
	if err != nil {
		spec.Release()
	}
	return spec, err
}
