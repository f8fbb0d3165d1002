// Package cgroup has the kernel bound the memory, CPU and processes of sandboxes, and
// freeze them, on either version of cgroups. It makes groups only below the executor's own.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fs2"
	"golang.org/x/sys/unix"
)

// A Controller is the kernel's name for something that a cgroup can bound or do.
type Controller string

// The controllers that a Group uses. The freezer comes last, since its groups are the innermost.
const (
	Memory  Controller = "memory"
	CPU     Controller = "cpu"
	Pids    Controller = "pids"
	Freezer Controller = "freezer"
)

var controllers = []Controller{Memory, CPU, Pids, Freezer}

// groupName has the executor's process id, and a number that no earlier owner of that id has used.
const groupName = "spindle-%d-%d"

// A Parent is the executor's own cgroup. The zero Parent has no controller.
type Parent struct {
	v2   bool
	dirs map[Controller]string
	// Missing says why a controller cannot be used.
	Missing map[Controller]error
}

// Open finds out by trying which controllers the host lets this process use, and removes
// what killed executors left. On version 2, it may move this process to a cgroup below its own.
func Open() *Parent {
	mounted := cgroups.PathExists(fs2.UnifiedMountpoint) // Otherwise the library would panic.
	p := &Parent{v2: !mounted || cgroups.IsCgroup2UnifiedMode(), dirs: map[Controller]string{}, Missing: map[Controller]error{}}
	for _, controller := range controllers {
		dir, err := p.locate(controller)
		if err == nil {
			err = try(dir)
		}
		if err != nil {
			p.Missing[controller] = err
			continue
		}
		p.dirs[controller] = dir
	}
	for _, dir := range slices.Compact(slices.Sorted(maps.Values(p.dirs))) {
		p.sweep(dir)
	}
	return p
}

// Advice says how to give the executor the controllers that it lacks.
func (p *Parent) Advice() string {
	if p.v2 {
		return "give it a cgroup of its own, by Delegate=yes in its systemd unit or by `systemd-run --user --scope -p Delegate=yes spindle ...`"
	}
	return "run it as root, with /sys/fs/cgroup writable (this host has cgroup v1)"
}

func (p *Parent) locate(controller Controller) (string, error) {
	if p.v2 {
		return delegate(controller)
	}
	return cgroups.GetOwnCgroupPath(string(controller))
}

func try(parent string) error {
	dir := filepath.Join(parent, newName())
	if err := os.Mkdir(dir, 0o700); err != nil {
		return fmt.Errorf("cannot make a cgroup in %s: %w", parent, errors.Unwrap(err))
	}
	defer os.Remove(dir)
	_, err := cgroups.ReadFile(dir, cgroups.CgroupProcesses) // An ordinary folder must not pass for a cgroup.
	return err
}

func (p *Parent) sweep(dir string) {
	entries, _ := os.ReadDir(dir) // What cannot be listed cannot be removed either.
	for _, entry := range entries {
		var pid, number int
		if _, err := fmt.Sscanf(entry.Name(), groupName, &pid, &number); err == nil && errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
			p.abandon(filepath.Join(dir, entry.Name()))
		}
	}
}

// abandon thaws a group, since a frozen init cannot see that its executor has gone. What is still in use stays.
func (p *Parent) abandon(top string) {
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
