package guest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/wire"
)

// setup finishes what bubblewrap began. Nothing runs unless all of it succeeds.
func (g *guest) setup() error {
	request, err := joinCgroups(g.conn)
	if err != nil {
		return err
	}
	var settings wire.Settings
	if err := json.Unmarshal(request.Body, &settings); err != nil {
		return fmt.Errorf("read the settings: %w", err)
	}
	g.env, g.children.score = settings.Env, newOOMScore(request.File)

	sealErr := sealDescriptors()
	g.children.user, err = g.kernel.become(settings.UID, settings.GID)
	if err := errors.Join(sealErr, err, checkMounts("", settings.Mounts), harden(settings.IgnoreChown)); err != nil {
		return err
	}
	listener, err := listen(settings.ProxyPort)
	if err != nil {
		return fmt.Errorf("listen on the sandbox's loopback: %w", err)
	}
	return g.kernel.offer(g, request, listener)
}

// joinCgroups returns the first request that is no Join. Moving only this thread is
// quick, and leaves the init free to start threads when commands have used up their share.
func joinCgroups(conn *wire.Conn) (wire.Frame, error) {
	for {
		request, err := conn.Receive()
		if err != nil || request.Code != uint8(wire.Join) {
			return request, err
		}
		_, err = request.File.WriteString("0")
		if request.File.Close(); err != nil {
			return request, fmt.Errorf("join a cgroup: %w", err)
		}
	}
}

func checkMounts(root string, mounts map[string]wire.FileID) error {
	for path, want := range mounts {
		var found unix.Stat_t
		if err := unix.Stat(root+path, &found); err != nil {
			return fmt.Errorf("cannot reach %s: %w", path, err)
		}
		if want != (wire.FileID{Device: found.Dev, Inode: found.Ino}) {
			return fmt.Errorf("%s was replaced while the sandbox started", path)
		}
	}
	return nil
}

// become leaves root behind, and with it the capabilities that it takes to do so.
func become(uid, gid int) error {
	if os.Getuid() == uid {
		return nil
	}
	err := errors.Join(
		unix.Prctl(unix.PR_CAPBSET_DROP, unix.CAP_SETUID, 0, 0, 0),
		unix.Prctl(unix.PR_CAPBSET_DROP, unix.CAP_SETGID, 0, 0, 0),
		unix.Prctl(unix.PR_CAPBSET_DROP, unix.CAP_SETPCAP, 0, 0, 0),
		syscall.Setresgid(gid, gid, gid),
		syscall.Setresuid(uid, uid, uid),
		dropCapabilities(),
	)
	if err != nil {
		return fmt.Errorf("become user %d: %w", uid, err)
	}
	return nil
}

// dropCapabilities acts on this thread alone.
func dropCapabilities() error {
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0])
}

// sealDescriptors keeps commands from inheriting ours, or any that the executor itself inherited.
func sealDescriptors() error {
	open, err := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		if fd, err := strconv.Atoi(entry.Name()); err == nil {
			unix.CloseOnExec(fd)
		}
	}
	return err
}

// harden puts the init's memory and life out of its commands' reach.
func harden(ignoreChown bool) error {
	unix.Umask(0o022)
	ignoreSignals()
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("forbid tracing: %w", err)
	}
	return filterSyscalls(ignoreChown)
}

// ignoreSignals makes the init deaf while commands start with every signal at
// its default. It goes behind the runtime's back: the runtime resets in a child
// just those signals that it believes it handles, and the kernel drops the
// others, left at their default, when the target is process 1.
func ignoreSignals() {
	const (
		byDefault, ignored = 0, 1
		lastSignal         = 64
		setSize            = 8
		threadBroadcast    = 33 // Carries a change of user to all threads.
	)
	type action struct{ handler, _, _, _ uint64 }
	for signal := unix.Signal(1); signal <= lastSignal; signal++ {
		if signal == unix.SIGURG || signal == unix.SIGCHLD || signal == threadBroadcast {
			continue
		}
		var old, next action
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), 0, uintptr(unsafe.Pointer(&old)), setSize, 0, 0) //nolint:gosec // No wrapper exists.
		if old.handler == byDefault {
			continue
		}
		if old.handler != ignored {
			next.handler = ignored
		}
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&next)), 0, setSize, 0, 0) //nolint:gosec // No wrapper exists.
	}
}

func listen(port int) (int, error) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	if err := unix.Bind(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}); err != nil {
		return 0, err
	}
	return socket, unix.Listen(socket, unix.SOMAXCONN)
}
