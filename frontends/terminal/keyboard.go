package terminal

import (
	"bufio"
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/internal/text"
)

// glance is how long a question stands before keys count, so that one meant for the last question misses this one.
const glance = 250 * time.Millisecond

// A Keyboard is the Keys of the terminal on standard input. It leaves the terminal's modes
// alone, so lines are edited as usual, Ctrl-C is a signal, and a crash has nothing to restore.
type Keyboard struct{}

// ReadLine fails at the end of input, even in mid-line.
func (Keyboard) ReadLine(ctx context.Context, ready func() error) (string, error) {
	tty, err := reopenInput()
	if err != nil {
		return "", err
	}
	defer tty.Close()
	defer context.AfterFunc(ctx, func() { tty.Close() })()
	// Half an answer must not be left for the shell.
	defer discardInput() //nolint:errcheck // Nothing is approved by it.
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case <-time.After(glance):
	}
	if err := errors.Join(discardInput(), ready()); err != nil {
		return "", err
	}
	line, err := bufio.NewReader(tty).ReadSlice('\n')
	return text.FromBytes(line), err
}

// reopenInput returns a file whose reads Close can end, which those of standard input are not.
func reopenInput() (*os.File, error) {
	const flags = os.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY
	tty, err := os.OpenFile("/dev/stdin", flags, 0)
	if err != nil { // After su, the terminal is another user's, and opens only by this name.
		return os.OpenFile("/dev/tty", flags, 0)
	}
	return tty, nil
}
