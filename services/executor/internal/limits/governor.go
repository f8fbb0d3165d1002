package limits

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"

	"github.com/spindle/spindle/services/executor/internal/cgroup"
	"github.com/spindle/spindle/services/executor/internal/footprint"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

// A Sandbox is what a Share needs of those that it bounds.
type Sandbox interface {
	// Active reports whether it may have a process. Neither it nor Census waits for a pause to end.
	Active() bool
	// Census is empty if the sandbox cannot answer now.
	Census(wire.CensusQuery) wire.Census
	// End returns once a command's processes are gone.
	End(command uint64)
}

// A Governor keeps an executor's shares.
type Governor struct {
	// Cgroups may lack any controller. Memory and processes are then only watched, and CPU is free.
	Cgroups *cgroup.Parent
	// Nested means that commands run on a kernel of their own, whose processes are not the host's.
	Nested bool
	Logger *slog.Logger

	mu     sync.Mutex
	shares map[string]*Share
}

// Unenforced says why the kernel will not hold sandboxes to a limit, for each of which that is so.
func (g *Governor) Unenforced() map[Resource]error {
	reasons := map[Resource]error{}
	for resource, controller := range map[Resource]cgroup.Controller{Memory: cgroup.Memory, CPU: cgroup.CPU, Processes: cgroup.Pids} {
		if reason := g.Cgroups.Missing[controller]; reason != nil {
			reasons[resource] = reason
		}
	}
	return reasons
}

// stateBytes holds the copies from which diffs are made, which the model neither asked for nor knows of. Commands can write there too, so more counts.
const stateBytes = 2 << 30

// A Claim is what a sandbox brings to its Share.
type Claim struct {
	// Dir is a folder of the executor's. Sandboxes with the same one have one Share, which keeps its records there.
	Dir    string
	Limits Limits
	// State names the folder in Dir that has the record of a turn's changes.
	State string
	// Own are the executor's other folders that count as the share's disk, and Borrowed the host's, in which only changes do.
	Own, Borrowed []string
}

// Join gives a sandbox its share. Once all its processes are gone, it must call leave.
func (g *Governor) Join(box Sandbox, claim Claim) (share *Share, leave func(), err error) {
	roots, err := claim.roots()
	if err != nil {
		return nil, nil, err
	}
	if share, err = g.enter(box, claim); err != nil {
		return nil, nil, err
	}
	share.disk.include(roots)
	share.Resize(claim.Limits)
	return share, func() { g.leave(share, box) }, nil
}

func (c Claim) roots() (roots []footprint.Root, err error) {
	roots = append(roots, footprint.Root{Path: c.Dir, Exempt: c.State, ExemptBytes: stateBytes})
	for _, path := range c.Own {
		roots = append(roots, footprint.Root{Path: path})
	}
	if len(c.Borrowed) == 0 {
		return roots, nil
	}
	since, err := firstUse(c.Dir)
	for _, path := range c.Borrowed {
		roots = append(roots, footprint.Root{Path: path, Since: since})
	}
	return roots, err
}

func (g *Governor) enter(box Sandbox, claim Claim) (*Share, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	share := g.shares[claim.Dir]
	if share == nil {
		group, err := g.Cgroups.NewGroup()
		if err != nil {
			return nil, err
		}
		if err := group.Bound(g.bounds(claim.Limits)); err != nil {
			return nil, errors.Join(err, group.Remove())
		}
		if share = newShare(g, claim, group); g.shares == nil {
			g.shares = map[string]*Share{}
		}
		g.shares[claim.Dir] = share
	}
	share.mu.Lock()
	defer share.mu.Unlock()
	share.sandboxes = append(share.sandboxes, box)
	return share, nil
}

func (g *Governor) leave(share *Share, box Sandbox) {
	g.mu.Lock()
	share.mu.Lock()
	share.sandboxes = slices.DeleteFunc(share.sandboxes, func(other Sandbox) bool { return other == box })
	last := len(share.sandboxes) == 0
	if last {
		delete(g.shares, share.dir)
		share.end()
	}
	share.mu.Unlock()
	g.mu.Unlock()
	if !last {
		return
	}
	share.patrols.Wait()
	share.tasks.look(context.Background()) // The kernel may have killed the sandbox itself.
	if err := share.Group.Remove(); err != nil {
		g.Logger.Warn("a sandbox's cgroup is left behind", "error", err)
	}
}

const (
	// headroomBytes lies between a limit on memory and the kernel's bound. It holds the init, and what a
	// command takes before it is seen. The kernel would kill one process, where a whole command should end.
	headroomBytes = 256 << 20
	// nestedTasks is the most threads of the host's that a nested kernel needs for one of its own, and nestedBase what it needs for itself.
	nestedTasks, nestedBase = 4, 1024
	// maxTasks is the highest bound that the kernel takes.
	maxTasks = 1 << 22
)

func (g *Governor) bounds(l Limits) cgroup.Bounds {
	tasks := l.Processes
	if g.Nested {
		tasks = nestedBase + nestedTasks*tasks
	}
	return cgroup.Bounds{MemoryBytes: l.MemoryBytes + headroomBytes, CPUMillis: l.CPUMillis, Tasks: min(tasks, maxTasks)}
}
