package guest

import (
	"errors"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/wire"
)

// openFilter gives a command whose streams are open an input, and a standard error of its own.
func (s *streams) openFilter(input []byte) (err error) {
	if s.inherited[0], err = s.inMemory(input); err != nil {
		return err
	}
	return s.captureErrors(&capture{})
}

// openDuplex makes the given socket block, as programs expect of their input and output.
func (s *streams) openDuplex() error {
	socket := s.given.Fd()
	s.inherited = []uintptr{socket, socket, 0}
	return errors.Join(unix.SetNonblock(int(socket), false), s.captureErrors(&capture{lastWords: true}))
}

func (s *streams) captureErrors(into *capture) error {
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	err := unix.SetNonblock(pipe[0], true)
	s.opened, s.inherited[2] = append(s.opened, pipe[1]), uintptr(pipe[1])
	s.errors, s.flushed = into, make(chan struct{})
	go func() {
		defer close(s.flushed)
		reader := os.NewFile(uintptr(pipe[0]), "stderr")
		defer reader.Close()
		_, _ = io.CopyBuffer(s.errors, struct{ io.Reader }{reader}, make([]byte, 4<<10)) // What it has is all there is.
	}()
	return err
}

// A capture keeps the start of what is written to it, or else its last words.
type capture struct {
	lastWords bool

	mu   sync.Mutex
	kept []byte
}

func (c *capture) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lastWords {
		c.kept = append(c.kept, data...)
		c.kept = c.kept[max(0, len(c.kept)-wire.MaxLastWordsBytes):]
	} else {
		c.kept = append(c.kept, data[:min(len(data), wire.MaxErrorBytes-len(c.kept))]...)
	}
	return len(data), nil
}

func (c *capture) bytes() []byte {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.kept
}
