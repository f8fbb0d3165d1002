package guest

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/wire"
)

const (
	// tagBase keeps a tag from looking like a tight limit.
	tagBase = 1 << 50

	killTimeout = 10 * time.Second
	killPause   = 500 * time.Microsecond
)

// children starts processes and reaps them, along with every orphan.
type children struct {
	kernel kernel
	// user is nil if commands are the init's.
	user *syscall.Credential

	mu      sync.Mutex
	running map[int]child
	// started wakes the reaper when there had been nothing to wait for.
	started chan struct{}
	// forks are for the main thread to run, since it alone is in the commands' cgroups.
	forks chan func()
	score oomScore
}

type child struct {
	id     uint32
	exited func(code int32)
}

func newChildren(k kernel) *children {
	return &children{kernel: k, running: map[int]child{}, started: make(chan struct{}, 1), forks: make(chan func())}
}

// start runs a program whose descendants answer to an id. It calls started
// before the reaper can call exited.
func (c *children) start(id uint32, argv []string, attr *syscall.ProcAttr, started func(pid int), exited func(code int32)) error {
	done := make(chan error, 1)
	c.forks <- func() { done <- c.fork(id, argv, attr, started, exited) }
	return <-done
}

func (c *children) fork(id uint32, argv []string, attr *syscall.ProcAttr, started func(pid int), exited func(code int32)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := unix.Setrlimit(c.kernel.tagLimit(), &unix.Rlimit{Cur: tagBase + uint64(id), Max: unix.RLIM_INFINITY}); err != nil {
		return fmt.Errorf("tag the command: %w", err)
	}
	attr.Sys.Credential = c.user
	c.score.raise()
	pid, err := syscall.ForkExec(argv[0], argv, attr)
	c.score.restore()
	if err != nil {
		return fmt.Errorf("start %s: %w", argv[0], err)
	}
	c.running[pid] = child{id, exited}
	started(pid)
	select {
	case c.started <- struct{}{}:
	default:
	}
	return nil
}

func (c *children) reap() {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WALL, nil)
		if errors.Is(err, unix.ECHILD) {
			<-c.started
		}
		if err != nil || !status.Exited() && !status.Signaled() {
			continue
		}
		c.mu.Lock()
		ended, ours := c.running[pid]
		delete(c.running, pid)
		c.mu.Unlock()
		if ours && status.Signaled() {
			ended.exited(128 + int32(status.Signal()))
		} else if ours {
			ended.exited(int32(status.ExitStatus()))
		}
	}
}

// signalGroup signals the group that a command leads, if it still runs.
func (c *children) signalGroup(id uint64, signal unix.Signal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for pid, running := range c.running {
		if uint64(running.id) == id {
			_ = unix.Kill(-pid, signal) // It may have just exited.
		}
	}
}

func (c *children) interrupt(id uint32) (wire.None, error) {
	c.signalGroup(uint64(id), unix.SIGINT)
	return wire.None{}, nil
}

func (c *children) kill(id uint64) (wire.None, error) {
	defer c.kernel.oversee()()
	c.signalGroup(id, unix.SIGKILL)
	// A process may fork after it was listed, so go on until a pass finds none.
	for deadline := time.Now().Add(killTimeout); time.Now().Before(deadline); time.Sleep(killPause) {
		stopped, err := c.stopTagged(id, deadline)
		for pid := range stopped {
			_ = unix.Kill(pid, unix.SIGKILL) // It may have just exited.
		}
		if err != nil || len(stopped) == 0 {
			return wire.None{}, err
		}
	}
	return wire.None{}, fmt.Errorf("the command's processes were still there after %s", killTimeout)
}

// commandOf reports false if the process has gone.
func (c *children) commandOf(pid int) (command uint64, found bool) {
	var tag unix.Rlimit
	err := unix.Prlimit(pid, c.kernel.tagLimit(), nil, &tag)
	return tag.Cur - tagBase, err == nil
}

// stopTagged stops all of a command's processes. Were they killed one by one, a fork bomb would take each freed place.
func (c *children) stopTagged(id uint64, deadline time.Time) (stopped map[int]bool, err error) {
	stopped = map[int]bool{}
	for before := -1; len(stopped) > before && err == nil && time.Now().Before(deadline); {
		var pids []int
		before = len(stopped)
		pids, err = otherProcesses()
		for _, pid := range pids {
			if command, found := c.commandOf(pid); found && command == id {
				_, stopped[pid] = unix.Kill(pid, unix.SIGSTOP), true // It may have just exited.
			}
		}
	}
	return stopped, err
}

func (c *children) busy(besides []uint64) (bool, error) {
	pids, err := otherProcesses()
	if len(besides) == 0 {
		return len(pids) > 0, err
	}
	defer c.kernel.oversee()()
	return slices.ContainsFunc(pids, func(pid int) bool {
		command, found := c.commandOf(pid)
		return found && !slices.Contains(besides, command)
	}), err
}

// otherProcesses leaves out 0, which gVisor lists for one that has just been reaped. A signal to that would reach the init.
func otherProcesses() ([]int, error) {
	entries, err := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid > 1 {
			pids = append(pids, pid)
		}
	}
	return pids, err
}
