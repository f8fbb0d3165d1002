package guest

import (
	"bytes"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/wire"
)

// threadsField is the place of num_threads in /proc/PID/stat, after the name.
const threadsField = 17

// A process is a folder of /proc. One that has just exited reads as using nothing.
type process string

func processOf(pid int) process { return process("/proc/" + strconv.Itoa(pid) + "/") }

func (p process) read(name string) []byte {
	data, _ := os.ReadFile(string(p) + name)
	return data
}

// field returns the number after a label, in a file that has one on each line.
func field(data []byte, label string) int64 {
	_, rest, _ := bytes.Cut(data, []byte("\n"+label+":"))
	return number(strings.Fields(string(rest)), 0)
}

func number(fields []string, i int) int64 {
	if i >= len(fields) {
		return 0
	}
	n, _ := strconv.ParseInt(fields[i], 10, 64)
	return n
}

func (p process) usage() (u wire.Usage) {
	stat, pages := p.read("stat"), strings.Fields(string(p.read("statm")))
	if open, end := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')'); open >= 0 && end > open {
		u.Program, u.Tasks = string(stat[open+1:end]), max(number(strings.Fields(string(stat[end+1:])), threadsField), 1)
	}
	u.ResidentBytes = number(pages, 1) * int64(os.Getpagesize())
	u.PrivateBytes = u.ResidentBytes - number(pages, 2)*int64(os.Getpagesize())
	return u
}

// apportioned falls back on the plain figure where the kernel, or the process, will not tell.
func (p process) apportioned(privateBytes int64) int64 {
	if rollup := p.read("smaps_rollup"); bytes.Contains(rollup, []byte("Pss_Anon:")) {
		return field(rollup, "Pss_Anon") << 10
	}
	return privateBytes
}

// written includes what the children that it has reaped wrote. Not every kernel and file system tells what reached a disk.
func (p process) written() int64 {
	counts := p.read("io")
	if toDisk := field(counts, "write_bytes"); toDisk > 0 {
		return toDisk
	}
	return field(counts, "wchar")
}

// findUnlinked notes the size of each open file that no walk of the disk would find.
func (p process) findUnlinked(sizes map[wire.FileID]int64) {
	open, _ := os.ReadDir(string(p) + "fd")
	for _, entry := range open {
		path := string(p) + "fd/" + entry.Name()
		var file unix.Stat_t
		var system unix.Statfs_t
		if unix.Stat(path, &file) == nil && file.Mode&unix.S_IFMT == unix.S_IFREG && file.Nlink == 0 &&
			unix.Statfs(path, &system) == nil && system.Type != unix.TMPFS_MAGIC {
			sizes[wire.FileID{Device: file.Dev, Inode: file.Ino}] = file.Blocks * 512
		}
	}
}

func (c *children) census(query wire.CensusQuery) (wire.Census, error) {
	defer c.kernel.oversee()()
	pids, err := otherProcesses()
	usages, private := map[process]wire.Usage{}, int64(0)
	for _, pid := range pids {
		if command, found := c.commandOf(pid); found {
			usage := processOf(pid).usage()
			usage.Command, private = command, private+usage.PrivateBytes
			usages[processOf(pid)] = usage
		}
	}
	census := wire.Census{InitBytes: processOf(1).usage().PrivateBytes}
	unlinked := map[wire.FileID]int64{}
	for p, usage := range usages {
		if query.ApportionAbove > 0 && private > query.ApportionAbove {
			usage.PrivateBytes = p.apportioned(usage.PrivateBytes)
		}
		if query.Files {
			usage.WrittenBytes = p.written()
			p.findUnlinked(unlinked)
		}
		usages[p] = usage
	}
	for _, size := range unlinked {
		census.UnlinkedBytes += size
	}
	census.Commands = byCommand(usages)
	return census, err
}

func byCommand(usages map[process]wire.Usage) (commands []wire.Usage) {
	places, largest := map[uint64]int{}, map[uint64]int64{}
	for _, one := range usages {
		if _, known := places[one.Command]; !known {
			places[one.Command], commands = len(commands), append(commands, wire.Usage{Command: one.Command})
		}
		sum := &commands[places[one.Command]]
		sum.Tasks += one.Tasks
		sum.ResidentBytes += one.ResidentBytes
		sum.PrivateBytes += one.PrivateBytes
		sum.WrittenBytes += one.WrittenBytes
		if one.ResidentBytes >= largest[one.Command] {
			sum.Program, largest[one.Command] = one.Program, one.ResidentBytes
		}
	}
	return commands
}
