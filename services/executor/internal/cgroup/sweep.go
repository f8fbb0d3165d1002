package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
)

// groupName has the executor's process id, and a number that no earlier owner of that id has used.
const groupName = "spindle-%d-%d"

func newName() string { return fmt.Sprintf(groupName, os.Getpid(), rand.Uint32()) } //nolint:gosec // It is no secret.

// sweep clears up after killed executors. A sandbox ends when its executor does, unless it is frozen or hangs.
// Only the owner's are killed: a process id that is not in use here may be a live executor's in another namespace.
func (p *Parent) sweep() {
	var killed []string
	for _, dir := range slices.Compact(slices.Sorted(maps.Values(p.dirs))) {
		entries, _ := os.ReadDir(dir) // What cannot be listed cannot be removed either.
		for _, entry := range entries {
			var pid, number int
			switch _, err := fmt.Sscanf(entry.Name(), groupName, &pid, &number); {
			case err != nil:
			case strings.HasSuffix(entry.Name(), "-"+p.owner):
				top := filepath.Join(dir, entry.Name())
				kill(top)
				p.release(top)
				killed = append(killed, top)
			case errors.Is(unix.Kill(pid, 0), unix.ESRCH):
				p.release(filepath.Join(dir, entry.Name()))
			}
		}
	}
	// This waits for the processes to go, which on version 1 they do only once every hierarchy has been released.
	for _, top := range killed {
		_ = cgroups.RemovePath(top) // The next start tries again.
	}
}

// kill needs only one pass: the end of a sandbox's init is the end of all that it has started.
func kill(top string) {
	pids, _ := cgroups.GetAllPids(top) // Another executor may be sweeping too.
	for _, pid := range pids {
		if pid > 0 { // One of another namespace is listed as 0, which would mean this process's own group.
			_ = unix.Kill(pid, unix.SIGKILL) // It may have just exited.
		}
	}
}

// release thaws a group, since a frozen init cannot see that its executor has gone, and removes what is not in use.
func (p *Parent) release(top string) {
	var dirs []string
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error { // Another executor may be sweeping too.
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	for _, dir := range slices.Backward(dirs) {
		_, _ = setFrozen(p.v2, dir, false), unix.Rmdir(dir)
	}
}
