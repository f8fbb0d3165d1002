package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/opencontainers/cgroups"
	fs1 "github.com/opencontainers/cgroups/fs"
	"github.com/opencontainers/cgroups/fs2"
	"golang.org/x/sys/unix"
)

const (
	// cpuPeriod is the time, in microseconds, over which use of the CPU is averaged.
	cpuPeriod     = 100_000
	freezeTimeout = 10 * time.Second
)

// A Group bounds some sandboxes together. A controller that its Parent lacks bounds nothing.
//
// Memory is counted by process, and so includes the inits'. The rest is counted by thread, and only the
// thread from which an init forks joins: it can still answer while its commands are at their limits.
// On version 2 that takes a threaded cgroup inside the one for memory.
type Group struct {
	v2 bool
	// dirs has each controller's folder, and tops those that hold all others.
	dirs map[Controller]string
	tops []string
}

// NewGroup returns a group that bounds nothing yet. It must be removed.
func (p *Parent) NewGroup() (*Group, error) {
	g, name := &Group{v2: p.v2, dirs: map[Controller]string{}}, newName()+"-"+p.owner
	for controller, parent := range p.dirs {
		top := filepath.Join(parent, name)
		if g.dirs[controller] = top; p.v2 && controller != Memory {
			g.dirs[controller] = filepath.Join(top, "commands")
		}
		if !slices.Contains(g.tops, top) {
			g.tops = append(g.tops, top)
		}
	}
	if err := g.create(); err != nil {
		return nil, errors.Join(err, g.Remove())
	}
	return g, nil
}

func (g *Group) create() error {
	for _, top := range g.tops {
		if err := os.Mkdir(top, 0o700); err != nil {
			return err
		}
	}
	if !g.v2 || !g.Has(Freezer) {
		return nil
	}
	err := g.makeChild(g.dirs[Freezer])
	for _, controller := range []Controller{CPU, Pids} {
		if err == nil && g.Has(controller) {
			err = cgroups.WriteFile(g.tops[0], "cgroup.subtree_control", "+"+string(controller))
		}
	}
	return err
}

func (g *Group) makeChild(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil || !g.v2 {
		return err
	}
	return cgroups.WriteFile(dir, "cgroup.type", "threaded")
}

// Has reports whether the group has a controller.
func (g *Group) Has(controller Controller) bool { return g.dirs[controller] != "" }

// Remove is called once the group has no process.
func (g *Group) Remove() (err error) {
	for _, top := range g.tops {
		err = errors.Join(err, cgroups.RemovePath(top))
	}
	return err
}

// Bounds are what a Group's processes may have together. They get no swap.
type Bounds struct{ MemoryBytes, CPUMillis, Tasks int64 }

// Bound can be called at any time. Version 1 refuses less memory than is in use.
func (g *Group) Bound(to Bounds) error {
	memory := &cgroups.Resources{Memory: to.MemoryBytes, MemorySwap: to.MemoryBytes}
	if !g.v2 && !cgroups.PathExists(filepath.Join(g.dirs[Memory], "memory.memsw.limit_in_bytes")) {
		memory.MemorySwap, memory.MemorySwappiness = 0, new(uint64)
	}
	cpuErr := g.set(CPU, new(fs1.CpuGroup).Set, &cgroups.Resources{CpuPeriod: cpuPeriod, CpuQuota: to.CPUMillis * cpuPeriod / 1000})
	if !g.v2 && errors.Is(cpuErr, unix.EINVAL) { // A cgroup above has less, and that holds.
		cpuErr = g.set(CPU, new(fs1.CpuGroup).Set, &cgroups.Resources{CpuQuota: -1})
	}
	return errors.Join(cpuErr,
		g.set(Memory, new(fs1.MemoryGroup).Set, memory),
		g.set(Pids, new(fs1.PidsGroup).Set, &cgroups.Resources{PidsLimit: &to.Tasks}))
}

func (g *Group) set(controller Controller, v1 func(string, *cgroups.Resources) error, resources *cgroups.Resources) error {
	switch {
	case !g.Has(controller):
		return nil
	case !g.v2:
		return v1(g.dirs[controller], resources)
	}
	manager, err := managerOf(g.dirs[controller])
	if err != nil {
		return err
	}
	return manager.Set(resources)
}

func managerOf(dir string) (*fs2.Manager, error) {
	return fs2.NewManager(&cgroups.Cgroup{Resources: new(cgroups.Resources)}, dir)
}

// A Member is one sandbox's place in a Group.
type Member struct {
	// Home is the cgroup in which the sandbox must be started, or nil.
	Home *os.File
	// Threads are the files to which the thread that forks must write "0", in this order.
	Threads []*os.File

	v2 bool
	// dir is empty if the sandbox cannot be frozen.
	dir string
}

// NewMember returns a place that must be closed once the sandbox has started, and removed once it has ended.
func (g *Group) NewMember() (*Member, error) {
	m := &Member{v2: g.v2}
	if err := g.open(m); err != nil {
		m.Close()
		return nil, errors.Join(err, m.Remove())
	}
	return m, nil
}

func (g *Group) open(m *Member) (err error) {
	if !g.Has(Freezer) {
		return m.openThreads("tasks", g.tops...)
	}
	m.dir = filepath.Join(g.dirs[Freezer], newName())
	if err := g.makeChild(m.dir); err != nil {
		return err
	}
	if !g.v2 {
		others := slices.DeleteFunc(slices.Clone(g.tops), func(top string) bool { return top == g.dirs[Freezer] })
		return m.openThreads("tasks", append(others, m.dir)...)
	}
	if m.Home, err = os.Open(g.tops[0]); err != nil {
		return err
	}
	return m.openThreads("cgroup.threads", m.dir)
}

func (m *Member) openThreads(name string, dirs ...string) error {
	for _, dir := range dirs {
		file, err := cgroups.OpenFile(dir, name, os.O_WRONLY)
		if err != nil {
			return err
		}
		m.Threads = append(m.Threads, file)
	}
	return nil
}

// Close closes Home and Threads.
func (m *Member) Close() {
	for _, file := range append(m.Threads, m.Home) {
		file.Close()
	}
}

// Remove is called once the sandbox has no process.
func (m *Member) Remove() error {
	if !m.CanFreeze() {
		return nil
	}
	return cgroups.RemovePath(m.dir)
}

// CanFreeze reports whether SetFrozen works.
func (m *Member) CanFreeze() bool { return m.dir != "" }

// SetFrozen waits for a freeze to take hold.
func (m *Member) SetFrozen(frozen bool) error { return setFrozen(m.v2, m.dir, frozen) }

func setFrozen(v2 bool, dir string, frozen bool) error {
	state := cgroups.Thawed
	if frozen {
		state = cgroups.Frozen
	}
	if v2 {
		manager, err := managerOf(dir)
		if err != nil {
			return err
		}
		return manager.Freeze(state)
	}
	// An attempt lasts a quarter of a second, and on a busy host a process may not get to run in that time.
	for began := time.Now(); ; {
		err := new(fs1.FreezerGroup).Set(dir, &cgroups.Resources{Freezer: state})
		if err == nil || !frozen || errors.Is(err, os.ErrNotExist) || time.Since(began) > freezeTimeout {
			return err
		}
	}
}
