package guest

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/wire"
)

const nobody = 65534

// A kernel is what an init does differently on the host's and on gVisor's.
type kernel interface {
	// finishMounts comes before the socket is read.
	finishMounts() error
	// become returns how commands are to be started, if not simply as the init is.
	become(uid, gid int) (*syscall.Credential, error)
	// oversee lets this goroutine look into commands' processes, until done.
	oversee() (done func())
	// tagLimit carries the tag by which a command's descendants are found. The kernel ignores this limit, but
	// passes it on through fork, exec and setsid, and it needs neither a cgroup nor a process to watch each command.
	tagLimit() int
	// offer gives the executor the proxy's listener, and takes over closing it.
	offer(g *guest, setup wire.Frame, listener int) error
	// connect makes a command's streams.
	connect(s *streams, tty bool) error
}

// hostKernel is its own finishMounts.
type hostKernel func() error

func (k hostKernel) finishMounts() error { return k() }

func (hostKernel) become(uid, gid int) (*syscall.Credential, error) { return nil, become(uid, gid) }

func (hostKernel) oversee() (done func()) { return func() {} }

func (hostKernel) tagLimit() int { return unix.RLIMIT_LOCKS }

func (hostKernel) offer(g *guest, setup wire.Frame, listener int) error {
	defer unix.Close(listener)
	return g.conn.Send(setup.ID, wire.OK, wire.None{}, listener)
}

func (hostKernel) connect(s *streams, tty bool) error {
	if tty {
		return s.openTerminal()
	}
	return s.openPipe()
}

// gVisorKernel is the folder that is to be the root. The init may need the host's C library, and so cannot start there.
type gVisorKernel string

func (k gVisorKernel) finishMounts() error {
	return errors.Join(unix.Chroot(string(k)), unix.Chdir("/"))
}

// become changes only the effective user. gVisor does not shield process 1 from signals,
// but it does shield one with another real user. Commands change that too, and gain no capability.
func (gVisorKernel) become(uid, gid int) (*syscall.Credential, error) {
	// One of the three stays root, which keeps the capabilities within reach.
	other := 0
	if uid == 0 {
		other = nobody
	}
	if err := errors.Join(dropBoundingSet(), syscall.Setresuid(other, uid, other), raiseCapabilities()); err != nil {
		return nil, fmt.Errorf("become user %d: %w", uid, err)
	}
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid), NoSetGroups: true}, nil
}

func (gVisorKernel) oversee() (done func()) {
	runtime.LockOSThread()
	_ = raiseCapabilities() // It has worked in become.
	return runtime.UnlockOSThread
}

// raiseCapabilities acts on this thread alone.
func raiseCapabilities() error {
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, new([2]unix.CapUserData)
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	sets[0].Effective = sets[0].Permitted
	return unix.Capset(&header, &sets[0])
}

// tagLimit is another, since gVisor does not let RLIMIT_LOCKS be set.
func (gVisorKernel) tagLimit() int { return unix.RLIMIT_RSS }

func (gVisorKernel) offer(g *guest, setup wire.Frame, listener int) error {
	if err := unix.SetNonblock(listener, true); err != nil {
		return err
	}
	g.proxy = os.NewFile(uintptr(listener), "proxy")
	return g.conn.Send(setup.ID, wire.OK, wire.None{})
}

func (gVisorKernel) connect(s *streams, tty bool) error {
	if tty {
		return s.relayTerminal()
	}
	return s.adoptPipe()
}
