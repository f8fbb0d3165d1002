package worktree

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spindle/spindle/internal/cli/internal/exit"
)

// WorkingDir returns the current folder, with no link in its path.
func WorkingDir() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", fmt.Errorf("find the current folder: %w", err)
	}
	return filepath.EvalSymlinks(dir)
}

// RootOf returns the git root around cwd, or else cwd. A home folder has
// credentials, so it is the workspace only for one who stands in it, and has made it a repository.
func RootOf(cwd string) (string, error) {
	if IsRepository(cwd) {
		return cwd, nil
	}
	if HoldsHome(cwd) {
		return "", exit.Usage.Errorf("the agent would see all of your home folder from %s: change to a project's folder", cwd)
	}
	for dir := filepath.Dir(cwd); !HoldsHome(dir); dir = filepath.Dir(dir) {
		if IsRepository(dir) {
			return dir, nil
		}
	}
	return cwd, nil
}

// HoldsHome reports whether a folder is the user's home, or above it.
func HoldsHome(dir string) bool { return dir == "/" || Holds(dir, os.Getenv("HOME")) }

// Holds reports whether an absolute path is a folder or lies within it, as written or in truth.
func Holds(dir, path string) bool {
	within := func(dir, path string) bool {
		inside, err := filepath.Rel(dir, path)
		return err == nil && filepath.IsLocal(inside)
	}
	return within(dir, path) || within(Resolved(dir), Resolved(path))
}

// Resolved returns a path without its links, or as it is if it does not exist.
func Resolved(path string) string {
	if actual, err := filepath.EvalSymlinks(path); err == nil {
		return actual
	}
	return path
}

// MakeRelative rewrites the paths that are within the workspace around cwd, whose copy on a server is somewhere else.
func MakeRelative(paths []string, cwd string) {
	root, _ := RootOf(cwd) // Without one, no path is within it.
	for i, path := range paths {
		if inside, err := filepath.Rel(root, path); err == nil && filepath.IsLocal(inside) {
			paths[i] = inside
		}
	}
}

// Around returns the working tree that a folder is in.
func Around(cwd string) (tree Tree, err error) {
	if tree.Root, err = RootOf(cwd); err == nil {
		tree.Git, err = FindGit()
	}
	return tree, err
}
