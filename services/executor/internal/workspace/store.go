// Package workspace fills managed workspaces, checks bound ones, and works out
// what a sandbox may see and change of either.
package workspace

import (
	"context"
	"io"
	"os"
	"path/filepath"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/filetree"
	"github.com/spindle/spindle/services/executor/internal/idmap"
	"github.com/spindle/spindle/services/executor/internal/job"
	"github.com/spindle/spindle/services/executor/internal/remote"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

// ManagedRoot is where jobs see a managed workspace. So do commands, unless it began as a folder of an image.
const ManagedRoot = "/workspace"

// A Store works on the files of an executor's workspaces.
type Store struct {
	Policy  *Policy
	Jobs    job.Runner
	Remotes *remote.Client
}

// CheckMounts refuses an environment whose mounts are not allowed.
func (s *Store) CheckMounts(spec *spindlev1.EnvironmentSpec) error {
	_, err := s.Policy.mountsOf(spec)
	return err
}

// Bind checks a bound workspace.
func (s *Store) Bind(ctx context.Context, spec *spindlev1.EnvironmentSpec) (*executorv1.CreateWorkspaceResponse, error) {
	root, cwd, err := s.Policy.bind(spec.GetBound().GetCwd())
	if err != nil {
		return nil, err
	}
	response := &executorv1.CreateWorkspaceResponse{Root: root, Cwd: cwd}
	response.BaseCommit, err = s.head(ctx, root, "", &spindlev1.Environment{Spec: spec, Root: root})
	return response, err
}

// Fill puts a new managed workspace's files in an empty folder, and returns the commit that is checked out, if any.
func (s *Store) Fill(ctx context.Context, owner remote.Owner, files string, spec *spindlev1.EnvironmentSpec, archive io.Reader) (string, error) {
	switch {
	case spec.GetUpload() != nil:
		if err := unpack(ctx, archive, files, idmap.Unprivileged(), filetree.NewBudget("the archive", maxUpload, files)); err != nil {
			return "", err
		}
		return s.Head(ctx, files)
	case spec.GetGit() != nil:
		return s.Remotes.Clone(ctx, owner, spec.GetGit(), writable(files))
	}
	return "", nil
}

// Refresh updates a git workspace's remote-tracking branches and tags.
func (s *Store) Refresh(ctx context.Context, owner remote.Owner, workspace *executorv1.Workspace, files string, within job.Starter) error {
	url := workspace.GetEnvironment().GetSpec().GetGit().GetUrl()
	return s.Remotes.Refresh(ctx, owner, url, workspace.GetSealedRemote(), writable(files), within)
}

// Mark records a managed workspace's files as those that a turn found, for the sandboxes that share dir.
func (s *Store) Mark(environment *spindlev1.Environment, files, dir, turn string) error {
	box, err := s.Jobs.Sandboxes.Start(sandbox.Spec{User: idmap.Unprivileged(), Dir: dir, Mounts: []sandbox.Mount{{Source: files, Target: ManagedRoot}}})
	if err != nil {
		return err
	}
	defer box.Stop()
	if environment.GetSpec().GetImage() != nil { // Those sandboxes may have the workspace at another path, and no git.
		return box.MarkByCopy(ManagedRoot, turn)
	}
	return box.Mark(ManagedRoot, turn)
}

// JobRoot returns where a job sees an environment's workspace.
func JobRoot(environment *spindlev1.Environment) string {
	if environment.GetSpec().GetBound() != nil {
		return environment.GetRoot()
	}
	return ManagedRoot
}

// ReadOnly returns what a job needs in order to read a workspace, at JobRoot, without its environment's image, variables and mounts.
func (s *Store) ReadOnly(files string, environment *spindlev1.Environment) (sandbox.Spec, error) {
	bare := &spindlev1.Environment{Root: JobRoot(environment), Spec: &spindlev1.EnvironmentSpec{Source: environment.GetSpec().GetSource()}}
	view, err := s.View(files, &executorv1.Workspace{Environment: bare}, &spindlev1.Permissions{SandboxMode: spindlev1.SandboxMode_SANDBOX_MODE_READ_ONLY})
	if err != nil {
		return sandbox.Spec{}, err
	}
	return view.spec, nil
}

// Head returns the commit that is checked out in a managed workspace, if any.
func (s *Store) Head(ctx context.Context, files string) (string, error) {
	return s.head(ctx, files, files, &spindlev1.Environment{Root: ManagedRoot})
}

// head starts git only for a repository whose files do not plainly tell. Its folder on the host is dir.
func (s *Store) head(ctx context.Context, dir, files string, environment *spindlev1.Environment) (string, error) {
	if _, err := os.Lstat(filepath.Join(dir, ".git")); err != nil {
		return "", nil //nolint:nilerr // It is no repository.
	}
	if commit, known := plainHead(dir); known {
		return commit, nil
	}
	spec, err := s.ReadOnly(files, environment)
	if err != nil {
		return "", err
	}
	commit, err := s.Jobs.Output(ctx, job.Job{What: "read HEAD", Script: "git rev-parse --quiet --verify HEAD || true", Dir: environment.GetRoot(), Spec: spec})
	return commitID.FindString(commit), err
}

func writable(files string) sandbox.Mount {
	return sandbox.Mount{Source: files, Target: ManagedRoot, Writable: true}
}

// managed returns the mount of a managed workspace. One that is not here gets a path at which nothing can be.
func managed(files, root string) (sandbox.Mount, error) {
	if files == "" {
		return sandbox.Mount{Source: os.DevNull + root, Target: root}, nil
	}
	info, err := os.Stat(files)
	if err != nil {
		return sandbox.Mount{}, fault.Departed.Errorf("the workspace has just left this executor")
	}
	return sandbox.Mount{Source: files, Target: root, Checked: info}, nil
}

// For returns the store as it is for one tenant. Every path of the host, whoever names it and however, is admitted by its policy.
func (s *Store) For(allowance *spindlev1.Allowance) *Store {
	if allowance.GetHostFolders() {
		return s
	}
	store, policy := *s, *s.Policy
	policy.allowed, policy.closed, store.Policy = nil, true, &policy
	return &store
}
