package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	cgroupMount = "/sys/fs/cgroup"
	// cgroupName has the executor's process id and a serial number.
	cgroupName = "spindle-%d-%d"
)

var cgroupSerial atomic.Int64

// A cgroupParent is the executor's own cgroup, in the hierarchy that has one controller.
type cgroupParent struct {
	dir string
	v2  bool
}

// findCgroupParent reads a process's memberships, as in /proc/self/cgroup.
func findCgroupParent(memberships, controller string) cgroupParent {
	var parent cgroupParent
	for line := range strings.Lines(memberships) {
		switch fields := strings.SplitN(strings.TrimSpace(line), ":", 3); {
		case len(fields) < 3:
		case slices.Contains(strings.Split(fields[1], ","), controller):
			return cgroupParent{dir: filepath.Join(cgroupMount, fields[1], fields[2])}
		case fields[1] == "":
			parent = cgroupParent{dir: filepath.Join(cgroupMount, fields[2]), v2: true}
		}
	}
	return parent
}

// usable finds out by trying whether the host lets the executor make cgroups.
func (p cgroupParent) usable(maxTasks int) error {
	if p.dir == "" {
		return errors.New("this process is in no cgroup")
	}
	group, err := p.create(maxTasks)
	if err != nil {
		return err
	}
	return group.remove()
}

// sweep removes the cgroups of executors that were killed.
func (p cgroupParent) sweep() {
	entries, _ := os.ReadDir(p.dir) // Without the folder there is nothing to sweep.
	for _, entry := range entries {
		var pid, serial int
		if _, err := fmt.Sscanf(entry.Name(), cgroupName, &pid, &serial); err == nil && errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
			// A frozen init could not see its executor go. One that is still in use stays.
			group := cgroup{dir: filepath.Join(p.dir, entry.Name()), v2: p.v2}
			_, _ = group.setFrozen(false), group.remove()
		}
	}
}

// A cgroup holds the processes and threads of one sandbox's commands.
type cgroup struct {
	dir string
	v2  bool
	// threads is the file to which a thread writes "0" in order to join.
	threads string
}

// create makes one that only freezes if maxTasks is zero.
func (p cgroupParent) create(maxTasks int) (*cgroup, error) {
	dir := filepath.Join(p.dir, fmt.Sprintf(cgroupName, os.Getpid(), cgroupSerial.Add(1)))
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	group := &cgroup{dir: dir, v2: p.v2, threads: filepath.Join(dir, "tasks")}
	var err error
	if p.v2 {
		// Only a threaded cgroup can have a controller while its parent has processes.
		group.threads = filepath.Join(dir, "cgroup.threads")
		if err = setCgroup(dir, "cgroup.type", "threaded"); err == nil {
			err = setCgroup(p.dir, "cgroup.subtree_control", "+pids")
		}
	}
	if err == nil && maxTasks > 0 {
		err = setCgroup(dir, "pids.max", strconv.Itoa(maxTasks))
	} else if err == nil {
		err = group.setFrozen(false)
	}
	if err != nil {
		return nil, errors.Join(err, group.remove())
	}
	return group, nil
}

func (c *cgroup) remove() error { return unix.Rmdir(c.dir) }

// setCgroup never creates the file, so an ordinary folder cannot pass for a cgroup.
func setCgroup(dir, name, value string) error {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(value)
	return err
}
