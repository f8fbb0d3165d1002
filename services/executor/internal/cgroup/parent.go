// Package cgroup has the kernel bound the memory, CPU and processes of sandboxes, and
// freeze them, on either version of cgroups. It makes groups only below the executor's own.
package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fs2"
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

// A Parent is the executor's own cgroup. The zero Parent has no controller.
type Parent struct {
	v2 bool
	// owner ends the name of each of its groups.
	owner string
	dirs  map[Controller]string
	// Missing says why a controller cannot be used.
	Missing map[Controller]error
}

// Open finds out by trying which controllers the host lets this process use, and removes
// what killed executors left. On version 2, it may move this process to a cgroup below its own.
//
// The owner is a word that an executor has in common with its earlier runs, and with none that lives.
// Whatever still runs in their groups is killed.
func Open(owner string) *Parent {
	mounted := cgroups.PathExists(fs2.UnifiedMountpoint) // Otherwise the library would panic.
	p := &Parent{v2: !mounted || cgroups.IsCgroup2UnifiedMode(), owner: owner, dirs: map[Controller]string{}, Missing: map[Controller]error{}}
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
	p.sweep()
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
