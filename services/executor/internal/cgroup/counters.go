package cgroup

import (
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fscommon"
)

// HeldBytes returns the memory that the kernel cannot take back: that of processes, and files in memory.
func (g *Group) HeldBytes() int64 {
	if g.v2 {
		return g.sum(Memory, "memory.stat", "anon", "shmem")
	}
	return g.sum(Memory, "memory.stat", "total_rss", "total_shmem")
}

// Kills counts the processes that the kernel has killed for want of memory.
func (g *Group) Kills() int64 {
	if g.v2 {
		return g.sum(Memory, "memory.events", "oom_kill")
	}
	return g.sum(Memory, "memory.oom_control", "oom_kill")
}

// Refusals counts the processes and threads that the kernel would not start.
func (g *Group) Refusals() int64 { return g.sum(Pids, "pids.events", "max") }

// Throttled returns how long processes have waited because of the bound on CPU, summed over the cores.
func (g *Group) Throttled() time.Duration {
	if g.v2 {
		return time.Duration(g.sum(CPU, "cpu.stat", "throttled_usec")) * time.Microsecond
	}
	return time.Duration(g.sum(CPU, "cpu.stat", "throttled_time"))
}

// sum is zero without the controller, and once the group has been removed.
func (g *Group) sum(controller Controller, file string, keys ...string) (total int64) {
	if !g.Has(controller) {
		return 0
	}
	content, _ := cgroups.ReadFile(g.dirs[controller], file)
	for line := range strings.SplitSeq(content, "\n") {
		if key, value, err := fscommon.ParseKeyValue(line); err == nil && slices.Contains(keys, key) {
			total += int64(value)
		}
	}
	return total
}
