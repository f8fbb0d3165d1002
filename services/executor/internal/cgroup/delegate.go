package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fs2"
	"golang.org/x/sys/unix"
)

const (
	// leafName is where the executor's own processes go on version 2.
	leafName = "spindle.self"
	// maxMoves bounds the passes over processes that are starting others meanwhile.
	maxMoves = 20
)

// delegate lets the cgroups below this process's own have a controller of version 2, and returns its folder.
func delegate(controller Controller) (string, error) {
	dir, err := vacated()
	if err != nil || controller == Freezer {
		return dir, err
	}
	offered, err := cgroups.ReadFile(dir, "cgroup.controllers")
	if err != nil {
		return "", err
	}
	if !slices.Contains(strings.Fields(offered), string(controller)) {
		return "", fmt.Errorf("the cgroup %s has not been given the %s controller", dir, controller)
	}
	return dir, cgroups.WriteFile(dir, "cgroup.subtree_control", "+"+string(controller))
}

// vacated returns this process's cgroup, emptied: no other but the root can pass controllers on.
var vacated = sync.OnceValues(func() (string, error) {
	memberships, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	dir := filepath.Join(fs2.UnifiedMountpoint, memberships[""])
	if filepath.Base(dir) == leafName {
		return filepath.Dir(dir), nil
	}
	if !cgroups.PathExists(filepath.Join(dir, cgroups.CgroupProcesses)) {
		return "", fmt.Errorf("no cgroup is mounted at %s", dir)
	}
	if !cgroups.PathExists(filepath.Join(dir, "cgroup.type")) { // Only the root has none.
		return dir, nil
	}
	return dir, vacate(dir)
})

// vacate moves no stranger, unless the cgroup is the top of a container, all of which is the executor's.
func vacate(dir string) error {
	leaf := filepath.Join(dir, leafName)
	for range maxMoves {
		pids, err := cgroups.GetPids(dir)
		if err != nil || len(pids) == 0 {
			return err
		}
		if dir != fs2.UnifiedMountpoint && slices.ContainsFunc(pids, isStranger) {
			return fmt.Errorf("the cgroup %s is shared with other programs", dir)
		}
		if err := os.Mkdir(leaf, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("cannot make a cgroup in %s: %w", dir, errors.Unwrap(err))
		}
		for _, pid := range pids {
			if err := cgroups.WriteCgroupProc(leaf, pid); err != nil && !errors.Is(err, unix.ESRCH) {
				return err
			}
		}
	}
	return fmt.Errorf("processes keep starting in the cgroup %s", dir)
}

// isStranger reports whether a process lives, and is neither this one nor its descendant.
func isStranger(pid int) bool {
	for pid != os.Getpid() {
		status, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
		if err != nil {
			return pid == 0
		}
		_, rest, _ := strings.Cut(string(status), "\nPPid:")
		if _, err := fmt.Sscan(rest, &pid); err != nil {
			return true
		}
	}
	return false
}
