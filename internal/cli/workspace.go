package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/worktree"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func realWorkingDir() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", fmt.Errorf("find the current folder: %w", err)
	}
	return filepath.EvalSymlinks(dir)
}

// workspaceRoot returns the git root around cwd, or else cwd. A home folder has
// credentials, so it is the workspace only for one who stands in it, and has made it a repository.
func workspaceRoot(cwd string) (string, error) {
	if worktree.IsRepository(cwd) {
		return cwd, nil
	}
	if holdsHome(cwd) {
		return "", exitUsage.errorf("the agent would see all of your home folder from %s: change to a project's folder", cwd)
	}
	for dir := filepath.Dir(cwd); !holdsHome(dir); dir = filepath.Dir(dir) {
		if worktree.IsRepository(dir) {
			return dir, nil
		}
	}
	return cwd, nil
}

func holdsHome(dir string) bool { return dir == "/" || holds(dir, os.Getenv("HOME")) }

// holds reports whether an absolute path is a folder or lies within it, as written or in truth.
func holds(dir, path string) bool {
	within := func(dir, path string) bool {
		inside, err := filepath.Rel(dir, path)
		return err == nil && filepath.IsLocal(inside)
	}
	return within(dir, path) || within(resolved(dir), resolved(path))
}

// resolved returns a path without its links, or as it is if it does not exist.
func resolved(path string) string {
	if actual, err := filepath.EvalSymlinks(path); err == nil {
		return actual
	}
	return path
}

// allowedDirs returns the folders that an executor must allow, for a workspace and further writable paths.
func allowedDirs(root string, writable []string) ([]string, error) {
	dirs := []string{root}
	for _, path := range writable {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			dirs = append(dirs, path)
		} else if !holds(root, path) {
			return nil, exitUsage.errorf("%q cannot be used with --writable, writable_roots or readable_paths: outside the workspace, only a folder can", path)
		}
	}
	return dirs, nil
}

// hostPaths returns those that some layers name, themselves or in the permission profile that they select.
func hostPaths(layers ...*spindlev1.Settings) (paths []string) {
	merged := &spindlev1.Settings{}
	for _, layer := range layers {
		proto.Merge(merged, layer)
	}
	permissions, unseen := merged.GetPermissions(), merged.GetPermissionProfiles()
	for name := merged.GetDefaultPermissions(); ; {
		paths = slices.Concat(paths, permissions.GetWritablePaths(), permissions.GetReadablePaths())
		profile := unseen[name]
		if profile == nil {
			return slices.DeleteFunc(paths, func(path string) bool { return !filepath.IsAbs(path) })
		}
		delete(unseen, name)
		permissions, name = profile.GetPermissions(), profile.GetExtends()
	}
}

// makeRelative rewrites the paths that are within the workspace around cwd, whose copy on a server is somewhere else.
func makeRelative(paths []string, cwd string) {
	root, _ := workspaceRoot(cwd) // Without one, no path is within it.
	for i, path := range paths {
		if inside, err := filepath.Rel(root, path); err == nil && filepath.IsLocal(inside) {
			paths[i] = inside
		}
	}
}
