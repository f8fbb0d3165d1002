// Package process follows commands in sandboxes: their output, their input and their end.
package process

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

const (
	// lingerTime is how long output is awaited after the exit, if a child still has the pipe.
	lingerTime = 50 * time.Millisecond
	// maxPipeBytes is the most that a pipe can be made to hold.
	maxPipeBytes = 1 << 20
	// maxQueuedInputs bounds the writes that a process has not yet taken.
	maxQueuedInputs = 16

	interrupt = "\x03"
	// KilledCode is the exit code of a command that was killed.
	KilledCode = 128 + int32(unix.SIGKILL)
)

type chunk [64 << 10]byte

var chunks = sync.Pool{New: func() any { return new(chunk) }}

// A Process is a command that has been started.
type Process struct {
	Command wire.Command
	Started time.Time

	child *sandbox.Child
	input chan string
	// done is closed once the command has exited and its output has been collected.
	done chan struct{}
	code int32
	err  error

	mu      sync.Mutex
	unread  *Buffer
	preview *Preview
	// spare calls off EndWith, whose epitaph is otherwise the last of the output.
	spare    func() bool
	epitaph  string
	finished bool
}

// Start runs a command, showing its output to a preview if there is one. The
// goroutines that it adds to owner end, at the latest, with the sandbox.
func Start(owner *sync.WaitGroup, box *sandbox.Sandbox, command wire.Command, preview *Preview) (*Process, error) {
	p := &Process{Command: command, Started: time.Now(), done: make(chan struct{}), unread: NewBuffer(), preview: preview}
	var err error
	if p.child, err = box.Spawn(command); err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	owner.Go(func() {
		p.code, p.err = p.child.Wait()
		_ = p.child.Output.SetDeadline(time.Now().Add(lingerTime)) // It may be closed already.
		close(exited)
	})
	owner.Go(func() { p.pump(exited) })
	if command.TTY {
		p.input = make(chan string, maxQueuedInputs)
		owner.Go(p.feed)
	}
	return p, nil
}

func (p *Process) pump(exited <-chan struct{}) {
	defer p.child.Close()
	scratch := chunks.Get().(*chunk)
	var err error
	for err == nil {
		var n int
		n, err = p.child.Output.Read(scratch[:])
		if p.record(scratch[:n]) {
			p.Kill()
			break
		}
	}
	<-exited
	shared := errors.Is(err, os.ErrDeadlineExceeded)
	if shared {
		_ = p.child.Output.SetReadDeadline(time.Time{}) // It may be closed already.
		p.drain(scratch[:])
	}
	chunks.Put(scratch)
	p.finish()
	close(p.done)
	if shared {
		// What was left in the background must neither block nor die of a broken pipe.
		_, _ = io.Copy(io.Discard, p.child.Output)
	}
}

// drain takes what is in the pipe now. On a busy machine that can be the
// command's own last words, however long ago it exited.
func (p *Process) drain(scratch []byte) {
	raw, err := p.child.Output.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) { // A closed file has nothing more.
		for total := 0; total < maxPipeBytes; {
			n, _ := unix.Read(int(fd), scratch)
			if n <= 0 {
				return
			}
			p.record(scratch[:n])
			total += n
		}
	})
}

// record reports whether the command is a filter that has said more than anybody will read.
func (p *Process) record(data []byte) (floods bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unread.Add(data)
	p.preview.write(data)
	return p.Command.Filter && p.unread.total > MaxOutputBytes
}

// feed keeps a process that does not read its terminal from holding up a call.
func (p *Process) feed() {
	for {
		select {
		case chars := <-p.input:
			_, _ = p.child.Output.WriteString(chars) // It fails only if the process has gone.
		case <-p.done:
			return
		}
	}
}

// Write types on the process's terminal. Without one, it can only interrupt.
func (p *Process) Write(chars string) error {
	switch {
	case chars == "" || p.Exited():
		return nil
	case !p.Command.TTY && chars == interrupt:
		return p.child.Interrupt(context.Background())
	case !p.Command.TTY:
		return fault.Invalid.Errorf("stdin is closed for this session; run the command again with tty=true to write to it")
	}
	select {
	case p.input <- chars:
		return nil
	default:
		return fault.Invalid.Errorf("the process has not read its earlier input; nothing was written")
	}
}

// Show sends the unread output, and all that follows, to a preview, until the next Collect.
func (p *Process) Show(preview *Preview) {
	p.mu.Lock()
	defer p.mu.Unlock()
	preview.write(p.unread.head)
	p.preview = preview
}

// A Result is the output since the last one, and the exit code if there is one yet.
type Result struct {
	Output
	Exited bool
	Code   int32
	// TimedOut means that Wait.Kill ended the process.
	TimedOut bool
	// Errors is the start of a filter's standard error.
	Errors []byte
}

// A Wait says how long Collect waits, and what it returns.
type Wait struct {
	Yield time.Duration
	// Kill ends the process's whole tree if it outlasts Yield.
	Kill     bool
	MaxBytes int64
}

// Collect waits for the exit, or for the yield to pass. If ctx ends first, it kills
// the process's whole tree and returns the cause.
func (p *Process) Collect(ctx context.Context, wait Wait) (Result, error) {
	timer := time.NewTimer(wait.Yield)
	defer timer.Stop()
	select {
	case <-p.done:
	case <-timer.C:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		p.Kill()
		return Result{}, context.Cause(ctx)
	}
	result := Result{TimedOut: wait.Kill && !p.Exited()}
	if result.TimedOut {
		p.Kill()
		<-p.done
	}
	if p.Exited() {
		if p.err != nil {
			return result, p.err
		}
		result.Exited, result.Code, result.Errors = true, p.code, p.child.Errors
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.preview, result.Output = nil, p.unread.take(wait.MaxBytes)
	return result, nil
}

// A Report is a Result, and what the sandbox's limits had to do with it.
type Report struct {
	Result
	Waited time.Duration
	// Notices tell of the limits that have been reached. Each is told once.
	Notices []string
}

// Report is Collect for a wait that began at some time, and whose result the model or a person reads.
func (p *Process) Report(ctx context.Context, since time.Time, wait Wait) (Report, error) {
	got, err := p.Collect(ctx, wait)
	if err != nil && ctx.Err() != nil {
		return Report{}, err
	}
	waited := time.Since(since)
	reached := p.child.Limits(waited, err != nil || got.Code != 0)
	if err != nil && !reached.OutOfMemory {
		return Report{}, err
	} else if err != nil { // The kernel took the whole sandbox, so the outcome is known after all.
		got.Exited, got.Code = true, KilledCode
	}
	return Report{Result: got, Waited: waited, Notices: reached.Notices}, nil
}

// Exited reports whether the command has ended, by itself or with its sandbox.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Done is closed once the command has Exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Kill returns once the command and all its descendants are gone.
func (p *Process) Kill() { p.child.Kill() }

// EndWith kills the command if it outlasts ctx, and has its output say why. Call it at most once.
func (p *Process) EndWith(ctx context.Context, reason string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.finished {
		return
	}
	p.spare = context.AfterFunc(ctx, func() {
		p.mu.Lock()
		p.epitaph = "\n" + reason + "\n"
		p.mu.Unlock()
		p.Kill()
	})
}

func (p *Process) finish() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.finished = true; p.spare != nil && !p.spare() && p.code == KilledCode {
		p.unread.Add([]byte(p.epitaph))
	}
}

// Run runs one command to its end.
func Run(ctx context.Context, owner *sync.WaitGroup, box *sandbox.Sandbox, command wire.Command) (output []byte, code int32, err error) {
	p, err := Start(owner, box, command, nil)
	if err != nil {
		return nil, 0, err
	}
	result, err := p.Collect(ctx, Wait{Yield: math.MaxInt64})
	return result.joined(), result.Code, err
}
