package cli

import (
	"fmt"
	"os"
	"path/filepath"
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
	if isRepository(cwd) {
		return cwd, nil
	}
	if holdsHome(cwd) {
		return "", exitUsage.errorf("the agent would see all of your home folder from %s: change to a project's folder", cwd)
	}
	for dir := filepath.Dir(cwd); !holdsHome(dir); dir = filepath.Dir(dir) {
		if isRepository(dir) {
			return dir, nil
		}
	}
	return cwd, nil
}

// isRepository is not misled by the empty .git that a running sandbox puts in a plain folder.
func isRepository(dir string) bool {
	git := filepath.Join(dir, ".git")
	if info, err := os.Stat(git); err == nil && !info.IsDir() {
		return true
	}
	_, err := os.Stat(filepath.Join(git, "HEAD"))
	return err == nil
}

func holdsHome(dir string) bool {
	if dir == "/" {
		return true
	}
	home, err := filepath.EvalSymlinks(os.Getenv("HOME"))
	if err != nil {
		return false
	}
	inside, err := filepath.Rel(dir, home)
	return err == nil && filepath.IsLocal(inside)
}

// grantedDirs returns the folders that an executor must allow for paths to be made writable.
func grantedDirs(paths []string) []string {
	var dirs []string
	for _, path := range paths {
		if actual, err := filepath.EvalSymlinks(path); err == nil {
			path = actual
		}
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			path = filepath.Dir(path)
		}
		dirs = append(dirs, path)
	}
	return dirs
}
