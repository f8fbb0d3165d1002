// Package workspace keeps managed workspaces, checks bound ones, and works out
// what a sandbox may see and change of either.
package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

// ManagedRoot is where commands see a managed workspace.
const ManagedRoot = "/workspace"

// filesDir holds a managed workspace's files. The folder around it is never
// empty, so a second creation cannot be renamed over the first.
const filesDir = "files"

// A Store is an executor's workspaces.
type Store struct {
	Data      *datadir.Dir
	Policy    *Policy
	Sandboxes *sandbox.Host
}

// Create makes a managed workspace unless it exists, or checks a bound one.
// It returns the root and the working folder as commands see them.
func (s *Store) Create(ctx context.Context, request *executorv1.CreateWorkspaceRequest, archive io.Reader) (root, cwd string, err error) {
	spec := request.GetSpec()
	dir, err := s.Data.Workspace(request.GetTenantId(), request.GetWorkspaceId())
	if err != nil {
		return "", "", err
	}
	if _, err := s.Policy.readable(spec.GetMounts()); err != nil {
		return "", "", err
	}
	if bound := spec.GetBound(); bound != nil && request.GetCopyOfWorkspaceId() != "" {
		return "", "", fault.Invalid.Errorf("a copy is a managed workspace, so its spec cannot be bound")
	} else if bound != nil {
		return s.Policy.bind(bound.GetCwd())
	}
	if _, err := os.Stat(dir); err == nil {
		return ManagedRoot, ManagedRoot, nil
	}
	draft, err := s.Data.Scratch()
	if err != nil {
		return "", "", err
	}
	if err = s.fill(ctx, filepath.Join(draft, filesDir), request, archive); err == nil {
		err = publish(draft, dir)
	}
	return ManagedRoot, ManagedRoot, errors.Join(err, datadir.RemoveAll(draft))
}

func (s *Store) fill(ctx context.Context, files string, request *executorv1.CreateWorkspaceRequest, archive io.Reader) error {
	owner := sandbox.Unprivileged()
	if err := errors.Join(os.Mkdir(files, 0o755), os.Chown(files, owner.UID, owner.GID)); err != nil {
		return err
	}
	switch spec := request.GetSpec(); {
	case request.GetCopyOfWorkspaceId() != "":
		return s.copy(ctx, request.GetTenantId(), request.GetCopyOfWorkspaceId(), files)
	case spec.GetUpload() != nil:
		return unpack(archive, files, owner)
	case spec.GetGit() != nil:
		return s.clone(ctx, spec.GetGit(), files)
	}
	return nil
}

func publish(draft, dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	if err := os.Rename(draft, dir); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// Delete removes a managed workspace. It calls evict, to stop the sandboxes that
// use it, once no more can start.
func (s *Store) Delete(tenant, id string, evict func()) error {
	dir, err := s.Data.Workspace(tenant, id)
	if err != nil {
		return err
	}
	if err := s.Data.Discard(dir, evict); err != nil {
		return fmt.Errorf("delete the workspace: %w", err)
	}
	return nil
}

// managed returns the mount of a managed workspace's files.
func (s *Store) managed(tenant, id string) (sandbox.Mount, error) {
	dir, err := s.Data.Workspace(tenant, id)
	if err != nil {
		return sandbox.Mount{}, err
	}
	files := filepath.Join(dir, filesDir)
	info, err := os.Stat(files)
	if err != nil {
		return sandbox.Mount{}, fault.Unready.Errorf("workspace %s is not on this executor", id)
	}
	return sandbox.Mount{Source: files, Target: ManagedRoot, Checked: info}, nil
}
