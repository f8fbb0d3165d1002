package guest

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/wire"
)

const (
	// relayBytes is large, since each system call is slow under gVisor.
	relayBytes = 128 << 10
	// flushTime is how long a command's exit waits for its last words, if a child still has the terminal.
	flushTime = 250 * time.Millisecond
)

// accept joins the next connection to the proxy's port to the executor's socket.
func (g *guest) accept(request wire.Frame) {
	defer request.File.Close()
	client, err := acceptFrom(g.proxy)
	if err != nil {
		g.refuse(request, err)
		return
	}
	defer client.Close()
	_ = g.conn.Send(request.ID, wire.OK, wire.None{}) // A broken socket also ends run.
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		relay(client, request.File)
	}()
	relay(request.File, client)
	<-answered
}

func acceptFrom(listener *os.File) (client *os.File, err error) {
	raw, rawErr := listener.SyscallConn()
	if rawErr != nil {
		return nil, rawErr
	}
	waitErr := raw.Read(func(socket uintptr) bool {
		var fd int
		if fd, _, err = unix.Accept4(int(socket), unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK); err == nil {
			client = os.NewFile(uintptr(fd), "client")
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	return client, errors.Join(waitErr, err)
}

// relay copies until either side ends. It passes the end on, and after a failure also ends the other direction.
func relay(to, from *os.File) {
	// The wrappers hide the methods by which a file would try system calls that gVisor lacks.
	if _, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, relayBytes)); err != nil {
		_ = to.SetReadDeadline(time.Now()) // It may be closed already.
	}
	if raw, err := to.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_WR) }) // A terminal has no such thing.
	}
}

// adoptPipe lets the command write straight to the executor.
func (s *streams) adoptPipe() error {
	null, err1 := s.own(unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0))
	output, err2 := s.own(unix.FcntlInt(s.given.Fd(), unix.F_DUPFD_CLOEXEC, 0))
	s.inherited = []uintptr{uintptr(null), uintptr(output), uintptr(output)}
	return errors.Join(err1, err2, unix.SetNonblock(output, false))
}

// relayTerminal keeps the terminal's master, which is gVisor's and cannot leave it.
func (s *streams) relayTerminal() error {
	if err := s.openTerminal(); err != nil {
		return err
	}
	fd, err := unix.FcntlInt(uintptr(s.output[0]), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	master, socket, flushed := os.NewFile(uintptr(fd), "terminal"), s.given, make(chan struct{})
	s.output, s.given, s.flushed = nil, nil, flushed
	go relay(master, socket)
	go func() {
		defer close(flushed)
		defer master.Close()
		defer socket.Close()
		relay(socket, master)
	}()
	return nil
}

// afterOutput calls report once the executor has what the command wrote.
func (s *streams) afterOutput(report func()) {
	if s.flushed == nil {
		report()
		return
	}
	go func() {
		select {
		case <-s.flushed:
		case <-time.After(flushTime):
		}
		report()
	}()
}
