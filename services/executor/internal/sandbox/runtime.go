package sandbox

import (
	"fmt"
	"net"
	"os"

	"github.com/spindle/spindle/services/executor/internal/wire"
)

// A Runtime says whose kernel serves the system calls of commands.
type Runtime string

// The runtimes. With both, the tree is put together in namespaces that bubblewrap makes.
const (
	// Bubblewrap runs commands in those namespaces, on the host's kernel.
	Bubblewrap Runtime = "bubblewrap"
	// GVisor runs its own kernel there, and commands on that.
	GVisor Runtime = "gvisor"
)

// A runtime is what differs between them. All else is the same protocol, spoken to the same init.
type runtime interface {
	// arguments ends bubblewrap's command line.
	arguments(tree) []string
	// setUp has the init apply its settings, and returns the listener on its loopback.
	setUp(s *Sandbox, init *os.Process, t tree, settings wire.Settings) (net.Listener, error)
	// output returns both ends of a command's output, unless the init is to make them.
	output(tty bool) (ours, theirs *os.File, err error)
}

func (h *Host) newRuntime() (runtime, error) {
	if h.config.Runtime == GVisor {
		return newGVisor(h.root)
	}
	return native{h}, nil
}

// native is the runtime Bubblewrap.
type native struct{ host *Host }

func (n native) arguments(t tree) []string { return n.host.nativeArguments(t) }

func (native) setUp(s *Sandbox, init *os.Process, _ tree, settings wire.Settings) (net.Listener, error) {
	// Once it has been told anything, the init may make itself untraceable.
	score := openOOMScore(init.Pid)
	defer score.Close()
	if err := s.joinCgroups(); err != nil {
		return nil, err
	}
	socket, err := s.applySettings(settings, score)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	listener, err := net.FileListener(socket)
	if err != nil {
		return nil, fmt.Errorf("take the proxy's listener: %w", err)
	}
	return listener, nil
}

func (native) output(bool) (ours, theirs *os.File, err error) { return nil, nil, nil }
