// Package guest is the init of a sandbox: process 1, which starts commands and
// touches files for the executor, with no more rights than the commands have.
//
// Any binary that imports this package can be that init. It takes over during
// package initialisation, which Go does in the order of import paths as
// dependencies allow. With few and light imports it therefore starts before
// the binary's large libraries have spent any time or memory. Keep it so:
// path/filepath, for one, sorts after them all.
package guest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/spindle/spindle/services/executor/internal/project"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

func init() {
	stage := findStage()
	if stage == nil {
		return
	}
	// The end of process 1 is the end of all others, so a sandbox cannot outlive its socket.
	if err := stage(); err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// findStage returns what this process has to do for a sandbox, if anything.
func findStage() func() error {
	switch {
	case len(os.Args) < 2:
	case os.Args[1] == wire.InitArg && os.Getpid() == 1:
		return func() error { return run(hostKernel(attachAll)) }
	case os.Args[1] == wire.EnteredArg && os.Getpid() == 1:
		return func() error { return run(hostKernel(awaitRoot)) }
	case os.Args[1] == wire.BootArg && os.Getpid() == 1:
		return boot
	case os.Args[1] == wire.NestedArg && os.Getpid() == 1 && len(os.Args) == 3:
		return func() error { return run(gVisorKernel(os.Args[2])) }
	case os.Args[1] == wire.EnterArg && os.Getpid() == 1 && len(os.Args) == 3:
		return enter
	case os.Args[1] == wire.PivotArg && os.Getppid() == 1 && len(os.Args) == 3:
		return pivot
	}
	return nil
}

type guest struct {
	kernel   kernel
	conn     *wire.Conn
	env      []string
	children *children
	pause    pause
	project  project.Reader
	// proxy is the listener on the loopback, if the executor cannot have it.
	proxy *os.File
	// tools numbers the programs that the init runs for itself.
	tools atomic.Int32
	// surveys has a context.CancelFunc for the id of each that is under way.
	surveys sync.Map
}

// run keeps the main thread, as all package initialisers do. Commands are
// forked from it, and inherit what setup did to that thread alone.
func run(k kernel) error {
	if err := k.finishMounts(); err != nil {
		return err
	}
	conn, err := wire.NewConn(os.NewFile(wire.ControlFD, "control"))
	if err != nil {
		return err
	}
	// The runtime then starts its threads from another, which is in no cgroup of the commands'.
	runtime.LockOSThread()
	g := &guest{kernel: k, conn: conn, children: newChildren(k)}
	if err := g.setup(); err != nil {
		return err
	}
	go g.children.reap()
	ended := make(chan error)
	go func() { ended <- g.receive() }()
	for {
		select {
		case fork := <-g.children.forks:
			fork()
		case err := <-ended:
			return err
		}
	}
}

func (g *guest) receive() error {
	for {
		request, err := g.conn.Receive()
		if err != nil {
			return err
		}
		g.dispatch(request)
	}
}

func (g *guest) dispatch(request wire.Frame) {
	switch request.Code {
	case uint8(wire.Spawn):
		go func() {
			if err := g.spawn(request); err != nil {
				g.refuse(request, err)
			}
		}()
	case uint8(wire.Accept):
		go g.accept(request)
	case uint8(wire.Interrupt):
		go serve(g, request, wire.Interrupt, g.children.interrupt)
	case uint8(wire.Kill):
		go serve(g, request, wire.Kill, g.children.kill)
	case uint8(wire.TakeCensus):
		go serve(g, request, wire.TakeCensus, g.children.census)
	case uint8(wire.Busy):
		go serve(g, request, wire.Busy, g.children.busy)
	case uint8(wire.Pause):
		serve(g, request, wire.Pause, g.pause.begin)
	case uint8(wire.Resume):
		serve(g, request, wire.Resume, g.pause.end)
	case uint8(wire.ReadFile):
		go serve(g, request, wire.ReadFile, readFile)
	case uint8(wire.ApplyPatch):
		go serve(g, request, wire.ApplyPatch, applyPatch)
	case uint8(wire.Mark):
		go serve(g, request, wire.Mark, g.mark)
	case uint8(wire.Diff):
		go serve(g, request, wire.Diff, g.diff)
	case uint8(wire.Project):
		// Every turn waits for these few small reads, and waking another thread would double their cost.
		serve(g, request, wire.Project, g.project.Read)
	case uint8(wire.Chain):
		serve(g, request, wire.Chain, project.Chain)
	case uint8(wire.Survey):
		g.startSurvey(request)
	case uint8(wire.Abandon):
		g.abandon(request)
	default:
		g.refuse(request, fmt.Errorf("unknown method %d", request.Code))
	}
}

// serve answers a request. The method is there to hold the handler to its types.
func serve[Request, Reply any](g *guest, frame wire.Frame, _ wire.Method[Request, Reply], handle func(Request) (Reply, error)) {
	var request Request
	var reply Reply
	err := json.Unmarshal(frame.Body, &request)
	if err == nil {
		reply, err = handle(request)
	}
	if err == nil {
		err = g.conn.Send(frame.ID, wire.OK, reply)
	}
	if err != nil {
		g.refuse(frame, err)
	}
}

func (g *guest) refuse(request wire.Frame, reason error) {
	_ = g.conn.Send(request.ID, wire.Refused, reason.Error()) // A broken socket also ends run.
}
