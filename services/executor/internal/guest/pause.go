package guest

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/wire"
)

const (
	// orderlyTime is how long a process waits for its parent to stop first, and how
	// long one that is held up in the kernel counts as running.
	orderlyTime  = time.Second
	pauseTimeout = 10 * time.Second
)

// A pause is the processes that the init has stopped, in that order. Parents stop
// before their children and go on after them, so that no shell sees a job stop.
type pause []int

func (p *pause) begin(wire.None) (wire.None, error) {
	// A process can fork and exit between the listing and the look at it, so one quiet pass proves nothing.
	for began, quiet := time.Now(), 0; quiet < 2; quiet++ {
		orderly := time.Since(began) < orderlyTime
		parents, err := runningProcesses(orderly)
		if err != nil {
			return wire.None{}, err
		}
		if len(parents) > 0 && time.Since(began) > pauseTimeout {
			return wire.None{}, fmt.Errorf("%d processes would not stop within %s", len(parents), pauseTimeout)
		}
		if len(parents) > 0 {
			p.stop(parents, orderly)
			time.Sleep(killPause)
			quiet = -1
		}
	}
	return wire.None{}, nil
}

func (p *pause) stop(parents map[int]int, orderly bool) {
	for pid, parent := range parents {
		if _, waiting := parents[parent]; waiting && orderly {
			continue
		}
		if unix.Kill(pid, unix.SIGSTOP) == nil && !slices.Contains(*p, pid) {
			*p = append(*p, pid)
		}
	}
}

func (p *pause) end(wire.None) (wire.None, error) {
	for _, pid := range slices.Backward(*p) {
		_ = unix.Kill(pid, unix.SIGCONT) // It may have been killed meanwhile.
	}
	*p = nil
	return wire.None{}, nil
}

// runningProcesses returns the parent of each process that has a thread which can still act.
func runningProcesses(orderly bool) (map[int]int, error) {
	pids, err := otherProcesses()
	parents := map[int]int{}
	for _, pid := range pids {
		dir := "/proc/" + strconv.Itoa(pid) + "/task/"
		threads, _ := os.ReadDir(dir) // It may have just exited.
		for _, thread := range threads {
			state, parent := threadState(dir + thread.Name())
			if !strings.ContainsAny(state, "TtZX") && (state != "D" || orderly || !stopPending(dir+thread.Name())) {
				parents[pid] = parent
			}
		}
	}
	return parents, err
}

func threadState(dir string) (state string, parent int) {
	stat, _ := os.ReadFile(dir + "/stat") // One that is gone counts as dead.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 2 {
		return "X", 0
	}
	parent, _ = strconv.Atoi(fields[1])
	return fields[0], parent
}

// stopPending reports whether a thread will stop as soon as it leaves the kernel.
func stopPending(dir string) bool {
	status, _ := os.ReadFile(dir + "/status") // The next pass sees that it is gone.
	_, rest, _ := strings.Cut(string(status), "ShdPnd:\t")
	mask, _, _ := strings.Cut(rest, "\n")
	pending, _ := strconv.ParseUint(mask, 16, 64)
	return pending&(1<<(unix.SIGSTOP-1)) != 0
}
