package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// existingPaths makes a flag's paths absolute, and refuses one that is not there.
func existingPaths(flag string, paths []string) ([]string, error) {
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			return nil, pathMistake(flag, err)
		}
	}
	return absolutePaths(paths)
}

func absolutePaths(paths []string) ([]string, error) {
	var absolute []string
	for _, path := range paths {
		path, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		absolute = append(absolute, path)
	}
	return absolute, nil
}

// pathMistake words a file's error for the user who named it, without the system call.
func pathMistake(flag string, err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return exitUsage.errorf("%s %q: %w", flag, failure.Path, failure.Err)
	}
	return exitUsage.errorf("%s: %w", flag, err)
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
