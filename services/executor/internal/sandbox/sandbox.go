package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spindle/spindle/services/executor/internal/cgroup"
	"github.com/spindle/spindle/services/executor/internal/egress"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/limits"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

const startTimeout = 30 * time.Second

// A Sandbox is a running set of namespaces with our init in them.
type Sandbox struct {
	conn    *wire.Conn
	runtime runtime
	// alive ends when the sandbox is told to stop or is found dead.
	alive context.Context
	stop  context.CancelFunc
	// gone is closed once nothing of the sandbox is left.
	gone chan struct{}
	// workers are the goroutines that end with the sandbox.
	workers sync.WaitGroup
	proxy   *egress.Proxy
	blocked blockedHosts
	guards  []Mount
	share   *limits.Share
	cgroup  *cgroup.Member
	// ready means that the init has been set up.
	ready atomic.Bool
	// A pause holds writing, which requests that can change a file share. If there
	// are processes to stop it then holds asking, which all requests share.
	writing, asking sync.RWMutex

	mu      sync.Mutex
	lastID  uint32
	pending map[uint32]*exchange
	// undo holds what was set up, to be taken down in reverse.
	undo []func()
	// complaint is what bubblewrap and the init wrote to stderr. It is set once gone is closed.
	complaint string
}

// Start returns a sandbox that is ready for commands. It must be stopped.
func (h *Host) Start(spec Spec) (*Sandbox, error) {
	s := &Sandbox{runtime: h.runtime, guards: spec.Guards, gone: make(chan struct{}), pending: map[uint32]*exchange{}}
	s.alive, s.stop = context.WithCancel(context.Background())
	if spec.Release != nil {
		s.undo = append(s.undo, spec.Release)
	}
	if err := h.start(s, spec); err != nil {
		s.tearDown()
		if s.complaint != "" {
			program, _ := findBubblewrap() // It has just run.
			err = errors.New(diagnose(s.complaint, program, os.DirFS("/proc/sys")))
		}
		return nil, fault.Unready.Errorf("cannot start a sandbox: %w", err)
	}
	context.AfterFunc(s.alive, func() {
		s.tearDown()
		if s.complaint != "" {
			h.config.Logger.Warn("a sandbox's init failed", "stderr", s.complaint)
		}
		close(s.gone)
	})
	return s, nil
}

func (h *Host) start(s *Sandbox, spec Spec) error {
	spec.Limits = spec.Limits.Or(h.config.Limits)
	var err error
	if s.proxy, err = h.config.Exit.Proxy(spec.Client, spec.AllowedHosts, spec.DeniedHosts...); err != nil {
		return err
	}
	tree, err := h.tree(spec)
	if err != nil {
		return err
	}
	if err := h.takeShare(s, spec); err != nil {
		return fmt.Errorf("make a cgroup: %w", err)
	}
	defer s.cgroup.Close()
	init, err := h.connect(s, tree)
	if err != nil {
		return err
	}
	watchdog := time.AfterFunc(startTimeout, func() { s.conn.Close() })
	defer watchdog.Stop()
	listener, err := h.runtime.setUp(s, init, tree, wire.Settings{
		UID: spec.inside().UID, GID: spec.inside().GID, IgnoreChown: spec.Root != nil && spec.inside().UID == 0,
		Env:       environ(spec, s.proxy.Defaults("localhost", "127.*", "[::1]", hostname), spec.Defaults, h.config.Exit.Env, choose(spec.Variables, h.systemEnv(spec), spec.Env)),
		ProxyPort: egress.Port,
		Mounts:    tree.mounts.checkedFiles(),
	})
	if err != nil {
		return err
	}
	h.serveProxy(s, listener)
	return nil
}

// applySettings sends Setup, and returns the file that comes back. Either may be nil.
func (s *Sandbox) applySettings(settings wire.Settings, file *os.File) (*os.File, error) {
	setup, err := s.send(uint8(wire.Setup), 1, settings, file)
	if err != nil {
		return nil, err
	}
	returned, err := s.await(context.Background(), setup, &wire.None{})
	s.ready.Store(err == nil)
	return returned, err
}

// connect starts the init, with a socket between it and the sandbox's reader.
func (h *Host) connect(s *Sandbox, t tree) (init *os.Process, err error) {
	// In a read that blocks, the init would keep its one processor from the request that it has just taken.
	ours, theirs, err := wire.SocketPair("control")
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	if s.conn, err = wire.NewConn(ours); err != nil {
		return nil, err
	}
	wrapper, err := h.launch(t, theirs, s.cgroup.Home)
	s.undo = append(s.undo, func() {
		ours.Close()
		if wrapper != nil {
			s.complaint = wrapper.end()
		}
	})
	if err != nil {
		return nil, err
	}
	s.workers.Go(s.receive)
	return wrapper.init, nil
}

func (h *Host) serveProxy(s *Sandbox, listener net.Listener) {
	s.workers.Go(func() {
		if err := s.proxy.Serve(s.alive, listener, s.blocked.report); err != nil && s.alive.Err() == nil {
			h.config.Logger.Warn("a sandbox's proxy failed", "error", err)
		}
	})
}

func (s *Sandbox) tearDown() {
	s.stop()
	for _, undo := range slices.Backward(s.undo) {
		undo()
	}
	s.workers.Wait()
}

// Stop ends all of the sandbox's processes, and returns once they are gone.
func (s *Sandbox) Stop() {
	s.stop()
	<-s.gone
}

// Gone is closed once nothing of the sandbox is left.
func (s *Sandbox) Gone() <-chan struct{} { return s.gone }

// Alive reports whether the sandbox can still take a request.
func (s *Sandbox) Alive() bool {
	return s.alive.Err() == nil && !slices.ContainsFunc(s.guards, func(guard Mount) bool {
		found, err := os.Lstat(guard.Source)
		return err != nil || !os.SameFile(found, guard.Checked)
	})
}
