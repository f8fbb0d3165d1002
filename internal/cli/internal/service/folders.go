//go:build linux

package service

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/worktree"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// personalImageDir keeps images from one run to the next. It is empty for a user with no cache folder.
func personalImageDir() string {
	dir, err := os.UserCacheDir()
	if dir = filepath.Join(dir, "spindle"); err != nil || os.MkdirAll(dir, 0o700) != nil {
		return ""
	}
	return dir
}

// defaultDataDir is in the user's state folder or, for a user with no home to write in, in /var/tmp.
func defaultDataDir() string {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "spindle")
	}
	home := os.Getenv("HOME")
	if account, err := user.Current(); home == "" && err == nil {
		home = account.HomeDir
	}
	if filepath.IsAbs(home) && unix.Access(home, unix.W_OK) == nil {
		return filepath.Join(home, ".local", "state", "spindle")
	}
	return fmt.Sprintf("/var/tmp/spindle-%d", os.Geteuid())
}

// allowedDirs returns the folders that an executor must allow, for a workspace and further writable paths.
func allowedDirs(root string, writable []string) ([]string, error) {
	dirs := []string{root}
	for _, path := range writable {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			dirs = append(dirs, path)
		} else if !worktree.Holds(root, path) {
			return nil, exit.Usage.Errorf("%q cannot be used with --writable, writable_roots or readable_paths: outside the workspace, only a folder can", path)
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
