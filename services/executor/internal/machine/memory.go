// Package machine tells what the executor's host has to give.
package machine

import (
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Memory returns the bytes that this process and its children may use.
func Memory() uint64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // It fails only for a bad pointer.
	return min(info.Totalram*uint64(info.Unit), cgroupLimit(os.DirFS("/")))
}

// cgroupLimit returns the tightest limit of this process's cgroup and those above it.
// In a container the top of the hierarchy is its own cgroup, and the paths below may not exist.
func cgroupLimit(root fs.FS) uint64 {
	limit := uint64(math.MaxUint64)
	memberships, _ := fs.ReadFile(root, "proc/self/cgroup") // A kernel without cgroups has no such file.
	for line := range strings.Lines(string(memberships)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		name := "memory.max"
		if slices.Contains(strings.Split(controllers, ","), "memory") {
			name = "memory.limit_in_bytes"
		} else if controllers != "" {
			continue
		}
		for dir, last := path.Clean("/"+group), ""; dir != last; dir, last = path.Dir(dir), dir {
			value, _ := fs.ReadFile(root, path.Join("sys/fs/cgroup", controllers, dir, name)) // No file means no limit, as does "max".
			if bytes, err := strconv.ParseUint(strings.TrimSpace(string(value)), 10, 64); err == nil {
				limit = min(limit, bytes)
			}
		}
	}
	return limit
}
