package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// adoptOrphans keeps every process that a server starts among this one's descendants, even after its
// parent ends. None can then escape being counted, or being stopped.
func adoptOrphans() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// descendants returns the ids of this process's children, of theirs, and so on, parents first.
func descendants() []int {
	children := map[int][]int{}
	files, _ := filepath.Glob("/proc/[0-9]*/status") // The pattern is valid.
	for _, file := range files {
		status := readFields(file)
		parent := status.number("PPid")
		children[parent] = append(children[parent], status.number("Pid"))
	}
	family := []int{os.Getpid()}
	for i := 0; i < len(family); i++ {
		family = append(family, children[family[i]]...)
	}
	return family[1:]
}

// killDescendants ends and reaps whatever stopped servers have left behind.
func killDescendants() {
	for _, pid := range descendants() {
		_ = unix.Kill(pid, unix.SIGKILL) // It may have ended already.
		_, _ = unix.Wait4(pid, nil, 0, nil)
	}
}

// A footprint is the memory of all descendants, with each shared page divided among its sharers (PSS).
type footprint struct {
	bytes, processes int
	// postgres is its part of the bytes.
	postgres int
}

func measureFootprint() (total footprint, err error) {
	for _, pid := range descendants() {
		dir := "/proc/" + strconv.Itoa(pid)
		kilobytes := readFields(dir + "/smaps_rollup").number("Pss")
		if kilobytes > 0 {
			total.bytes += kilobytes << 10
			total.processes++
			if isPostgres(pid) {
				total.postgres += kilobytes << 10
			}
		} else if statusOf(pid).number("VmRSS") > 0 {
			return total, fmt.Errorf("this user may not read %s/smaps_rollup: measure memory as root", dir)
		}
	}
	return total, nil
}

func statusOf(pid int) fields { return readFields("/proc/" + strconv.Itoa(pid) + "/status") }

func isPostgres(pid int) bool { return statusOf(pid)["Name"] == "postgres" }

// fields are the "name: value" lines of a file in /proc.
type fields map[string]string

// readFields returns none if the file has gone, as a process's may at any time.
func readFields(file string) fields {
	data, _ := os.ReadFile(file)
	found := fields{}
	for line := range strings.Lines(string(data)) {
		name, value, _ := strings.Cut(line, ":")
		found[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return found
}

// number returns a field without its unit, or zero.
func (f fields) number(name string) int {
	n, _ := strconv.Atoi(strings.TrimSuffix(f[name], " kB"))
	return n
}
