package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// A Process is a running command. It is stopped, if need be, when its test ends.
type Process struct {
	tb             testing.TB
	cmd            *exec.Cmd
	stdout, stderr output
	wrote          chan struct{}
	exited         chan struct{}
}

// A Result is how a process ended.
type Result struct {
	// Code is -1 after a signal.
	Code           int
	Stdout, Stderr string
}

func (r Result) String() string {
	return fmt.Sprintf("exit code %d\n--- stdout\n%s--- stderr\n%s", r.Code, r.Stdout, r.Stderr)
}

// Start starts a command from User.Command, and keeps its output.
func Start(tb testing.TB, cmd *exec.Cmd) *Process {
	tb.Helper()
	p := &Process{tb: tb, cmd: cmd, wrote: make(chan struct{}, 1), exited: make(chan struct{})}
	p.stdout.wrote, p.stderr.wrote = p.wrote, p.wrote
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	if err := cmd.Start(); err != nil {
		tb.Fatal(err)
	}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // Wait reports the exit code.
	}()
	tb.Cleanup(func() {
		p.Signal(syscall.SIGTERM)
		if result := p.Wait(); tb.Failed() {
			tb.Logf("%q ended with %v", cmd.Args, result)
		}
	})
	return p
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal signals the process alone, unless it has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// PressCtrlC does as a terminal does, and signals the process's whole group.
func (p *Process) PressCtrlC() {
	p.tb.Helper()
	if err := syscall.Kill(-p.PID(), syscall.SIGINT); err != nil {
		p.tb.Fatal(err)
	}
}

// Await waits for output that matches a regular expression, and returns its last group.
func (p *Process) Await(pattern string) string {
	p.tb.Helper()
	expression, deadline := regexp.MustCompile(pattern), time.After(Patience)
	for ended := false; ; {
		if match := expression.FindStringSubmatch(p.stdout.String() + p.stderr.String()); match != nil {
			return match[len(match)-1]
		}
		if ended {
			p.tb.Fatalf("%q never printed %q", p.cmd.Args, pattern)
		}
		select {
		case <-p.wrote:
		case <-p.exited:
			ended = true
		case <-deadline:
			ended = true
		}
	}
}

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	p.tb.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.Signal(syscall.SIGKILL)
		<-p.exited
		p.tb.Errorf("%q did not end", p.cmd.Args)
	}
	return Result{Code: p.cmd.ProcessState.ExitCode(), Stdout: p.stdout.String(), Stderr: p.stderr.String()}
}

// Descendants returns the ids of the process's children, of theirs, and so on.
func (p *Process) Descendants() []int {
	family := []int{p.PID()}
	for i := 0; i < len(family); i++ {
		lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", family[i]))
		for _, list := range lists {
			children, _ := os.ReadFile(list) // The thread may have ended.
			for child := range strings.FieldsSeq(string(children)) {
				if pid, err := strconv.Atoi(child); err == nil {
					family = append(family, pid)
				}
			}
		}
	}
	return family[1:]
}

type output struct {
	mu    sync.Mutex
	text  strings.Builder
	wrote chan<- struct{}
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	select {
	case o.wrote <- struct{}{}:
	default:
	}
	return o.text.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
