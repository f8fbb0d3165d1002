// Package wire is the protocol between the executor and a sandbox's init:
// frames of JSON on a Unix stream socket, each of which may carry a descriptor.
//
// The init imports it, so it must stay as light as package guest.
package wire

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// MaxFrameBytes bounds a frame's body.
	MaxFrameBytes = 160 << 20

	headerBytes = 4 + 4 + 1 // The body's length, the id and the code.
)

// ErrTooLarge is returned for a body past MaxFrameBytes. If it comes from
// Send, nothing was sent and the connection is still good.
var ErrTooLarge = errors.New("the message is too large")

// A Frame is a request or a reply.
type Frame struct {
	// ID pairs a reply with its request.
	ID uint32
	// Code is a request's method. In a reply it is OK or Refused.
	Code uint8
	Body []byte
	// File belongs to whoever received the frame. It may be nil.
	File *os.File
}

// The codes of replies. The body of a refusal is its reason, as a string.
const (
	OK uint8 = iota
	Refused
)

// A Conn is one end of the socket. Any goroutine may send; one may receive.
type Conn struct {
	socket  *os.File
	raw     syscall.RawConn
	sending sync.Mutex
}

// SocketPair returns connected sockets that do not block.
func SocketPair(name string) (ours, theirs *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	return os.NewFile(uintptr(pair[0]), name), os.NewFile(uintptr(pair[1]), name), nil
}

// NewConn takes over a socket.
func NewConn(socket *os.File) (*Conn, error) {
	raw, err := socket.SyscallConn()
	return &Conn{socket: socket, raw: raw}, err
}

// Close ends the connection.
func (c *Conn) Close() error { return c.socket.Close() }

// Send writes one frame, with copies of at most one descriptor.
func (c *Conn) Send(id uint32, code uint8, body any, fd ...int) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	if len(encoded) > MaxFrameBytes {
		return ErrTooLarge
	}
	frame := make([]byte, 0, headerBytes+len(encoded))
	frame = binary.LittleEndian.AppendUint32(frame, uint32(len(encoded)))
	frame = binary.LittleEndian.AppendUint32(frame, id)
	frame = append(append(frame, code), encoded...)
	var rights []byte
	if len(fd) > 0 {
		rights = unix.UnixRights(fd...)
	}

	c.sending.Lock()
	defer c.sending.Unlock()
	var sent int
	err = whenReady(c.raw.Write, func(socket int) (err error) {
		sent, err = unix.SendmsgN(socket, frame, rights, nil, unix.MSG_NOSIGNAL)
		return err
	})
	if err == nil && sent < len(frame) {
		_, err = c.socket.Write(frame[sent:])
	}
	return err
}

// Receive reads one frame. It returns io.EOF once the other end has gone.
func (c *Conn) Receive() (Frame, error) {
	var header [headerBytes]byte
	file, err := c.receiveHeader(header[:])
	frame := Frame{ID: binary.LittleEndian.Uint32(header[4:]), Code: header[8], File: file}
	if size := binary.LittleEndian.Uint32(header[:]); size > MaxFrameBytes {
		err = ErrTooLarge
	} else if err == nil {
		frame.Body = make([]byte, size)
		_, err = io.ReadFull(c.socket, frame.Body)
	}
	if err != nil {
		file.Close()
		return Frame{}, err
	}
	return frame, nil
}

// receiveHeader also takes the descriptor, which travels with a frame's first byte.
func (c *Conn) receiveHeader(header []byte) (*os.File, error) {
	// With room for just one descriptor, the kernel closes any others.
	control := make([]byte, unix.CmsgLen(4))
	var read, controlRead int
	err := whenReady(c.raw.Read, func(socket int) (err error) {
		read, controlRead, _, _, err = unix.Recvmsg(socket, header, control, unix.MSG_CMSG_CLOEXEC)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("receive: %w", err)
	}
	var file *os.File
	if controlRead == len(control) {
		file = os.NewFile(uintptr(binary.NativeEndian.Uint32(control[unix.CmsgLen(0):])), "sandbox")
	}
	_, err = io.ReadFull(c.socket, header[read:])
	return file, err
}

// whenReady repeats a system call until the socket lets it through.
func whenReady(wait func(func(uintptr) bool) error, call func(socket int) error) error {
	var err error
	waitErr := wait(func(socket uintptr) bool {
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			err = call(int(socket))
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	if waitErr != nil {
		return waitErr
	}
	return err
}

// SendFile is Send with a copy of a file, unless that is nil. It leaves the file blocking or not, as it is.
func (c *Conn) SendFile(id uint32, code uint8, body any, file *os.File) error {
	if file == nil {
		return c.Send(id, code, body)
	}
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) { err = c.Send(id, code, body, int(fd)) })
	return cmp.Or(controlErr, err)
}
