package chaos_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/spindle/spindle/e2e/rig"
)

// A node is one service's place in the cluster, which process after process fills.
type node struct {
	name string
	// address is where it listens, and advertised is the link by which other services reach it.
	address, advertised string
	// links has that link, and those by which it reaches others.
	links   []*link
	dataDir string

	command func() *exec.Cmd
	log     *os.File
	// complain is told of a process that ends by itself.
	complain func(error)
	process  *process
}

type process struct {
	cmd    *exec.Cmd
	doomed atomic.Bool
	exited chan struct{}
}

// start returns once the new process answers health checks.
func (n *node) start(ctx context.Context) error {
	p := &process{cmd: n.command(), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = n.log, n.log
	n.note("start")
	if err := p.cmd.Start(); err != nil {
		return err
	}
	n.process = p
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer close(p.exited)
		defer cancel()
		if err := p.cmd.Wait(); !p.doomed.Load() {
			n.complain(fmt.Errorf("%s ended by itself: %s (%w)", n.name, p.cmd.ProcessState, err))
		}
	}()
	return eventually(ctx, n.probe)
}

func (n *node) probe(ctx context.Context) error {
	conn, err := grpc.NewClient("passthrough:///"+n.address, grpc.WithNoProxy(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{}); err != nil {
		return fmt.Errorf("probe %s: %w", n.name, err)
	}
	return nil
}

func (n *node) note(what string) {
	fmt.Fprintf(n.log, "time=%s chaos=%q\n", time.Now().Format(time.RFC3339Nano), what)
}

func (n *node) signal(signal syscall.Signal) {
	n.note(signal.String())
	_ = n.process.cmd.Process.Signal(signal) // If it has ended, that has been complained of.
}

func (n *node) kill() {
	if n.process == nil {
		return
	}
	n.process.doomed.Store(true)
	n.signal(syscall.SIGKILL)
	<-n.process.exited
}

func (n *node) terminate() error {
	n.process.doomed.Store(true)
	n.signal(syscall.SIGTERM)
	select {
	case <-n.process.exited:
	case <-time.After(rig.Patience):
		n.signal(syscall.SIGQUIT) // Its log gets the stacks.
		<-n.process.exited
	}
	if state := n.process.cmd.ProcessState; !state.Success() {
		return fmt.Errorf("%s did not stop cleanly on SIGTERM: %s", n.name, state)
	}
	return nil
}

// freeze stops the process for as long as during runs. An executor's sandboxes go on.
func (n *node) freeze(during func()) {
	n.signal(syscall.SIGSTOP)
	defer n.signal(syscall.SIGCONT)
	during()
}
