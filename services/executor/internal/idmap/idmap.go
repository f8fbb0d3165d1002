// Package idmap says who a sandbox's user is, and works out the user and group ids of a new user namespace.
package idmap

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
)

// A Map says which of the executor's ids a namespace has, and by which numbers.
type Map []syscall.SysProcIDMap

// Own returns all of the executor's ids, unchanged. The file is "uid_map" or "gid_map".
func Own(file string) (Map, error) {
	own, err := os.ReadFile("/proc/self/" + file)
	var same Map
	for line := range strings.Lines(string(own)) {
		var first, outside, size int
		if _, err := fmt.Sscan(line, &first, &outside, &size); err != nil {
			return nil, fmt.Errorf("read %s: %w", file, err)
		}
		same = append(same, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: size})
	}
	return same, err
}

// Showing returns a Map from Own in which one id appears as another. That one, if the Map has it, takes its place.
func (m Map) Showing(id, as int) (shown Map) {
	if id == as {
		return m
	}
	for _, span := range m {
		next, end := span.HostID, span.HostID+span.Size
		for _, cut := range []int{min(id, as), max(id, as)} {
			if next <= cut && cut < end {
				shown = append(shown,
					syscall.SysProcIDMap{ContainerID: next, HostID: next, Size: cut - next},
					syscall.SysProcIDMap{ContainerID: id + as - cut, HostID: cut, Size: 1})
				next = cut + 1
			}
		}
		shown = append(shown, syscall.SysProcIDMap{ContainerID: next, HostID: next, Size: end - next})
	}
	slices.SortFunc(shown, func(a, b syscall.SysProcIDMap) int { return cmp.Compare(a.ContainerID, b.ContainerID) })
	return slices.DeleteFunc(shown, func(span syscall.SysProcIDMap) bool { return span.Size == 0 })
}

// String returns the Map as the kernel takes it.
func (m Map) String() string {
	var lines strings.Builder
	for _, span := range m {
		fmt.Fprintln(&lines, span.ContainerID, span.HostID, span.Size)
	}
	return lines.String()
}
