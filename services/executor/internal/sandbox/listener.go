package sandbox

import (
	"context"
	"net"
	"os"

	"github.com/spindle/spindle/services/executor/internal/egress"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

// A relayListener stands for one on gVisor's loopback, which the host cannot reach. The init relays each connection.
type relayListener struct {
	sandbox *Sandbox
	open    context.Context
	close   context.CancelCauseFunc
}

func newRelayListener(s *Sandbox) *relayListener {
	l := &relayListener{sandbox: s}
	l.open, l.close = context.WithCancelCause(context.Background())
	return l
}

func (l *relayListener) Accept() (net.Conn, error) {
	ours, theirs, err := wire.SocketPair("connection")
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	accept, err := l.sandbox.send(uint8(wire.Accept), 1, wire.None{}, theirs)
	theirs.Close()
	if err == nil {
		var unasked *os.File
		unasked, err = l.sandbox.await(l.open, accept, &wire.None{})
		unasked.Close()
	}
	if err != nil {
		return nil, err
	}
	return net.FileConn(ours)
}

func (l *relayListener) Close() error {
	l.close(net.ErrClosed)
	return nil
}

func (*relayListener) Addr() net.Addr {
	return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: egress.Port}
}
