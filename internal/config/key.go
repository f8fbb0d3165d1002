package config

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxKeyBytes is above the largest tokens that identity providers issue.
	maxKeyBytes       = 64 << 10
	keyCommandTimeout = 30 * time.Second
)

// ErrTooSlow reports a command that was ended at its time limit.
var ErrTooSlow = errors.New("did not finish in time")

// KeySource names, for a message, where the key comes from. It is empty if the provider takes none.
func (p Provider) KeySource() string {
	switch {
	case len(p.KeyCommand) > 0:
		return "the output of " + p.KeyCommand[0]
	case p.KeyFile != "":
		return p.KeyFile
	}
	return p.EnvKey
}

// Key reads afresh the key of the provider that has this id, or returns "" if it takes none.
// No error repeats any of what was read.
func (p Provider) Key(ctx context.Context, id string, getenv func(string) string) (key string, err error) {
	empty, remedy := "is empty", "it must be just"
	switch {
	case len(p.KeyCommand) > 0:
		key, err = runForSecret(ctx, p.KeyCommand, keyCommandTimeout)
	case p.KeyFile != "":
		key, err = readKeyFile(p.KeyFile)
	case p.EnvKey != "":
		key, empty, remedy = getenv(p.EnvKey), "is not set", "set it to"
	default:
		return "", nil
	}
	switch key = strings.TrimSpace(key); {
	case err != nil:
		return "", fmt.Errorf("cannot get the key for %s: %w", p.Label(id), err)
	case key == "":
		return "", fmt.Errorf("%s %s: %s your API key for %s", p.KeySource(), empty, remedy, p.Label(id))
	case !httpguts.ValidHeaderFieldValue(key):
		return "", fmt.Errorf("%s has a line break or a control character in it: %s your API key for %s", p.KeySource(), remedy, p.Label(id))
	}
	return key, nil
}

func readKeyFile(path string) (string, error) {
	// A pipe that nobody writes to would block an ordinary open for good.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxKeyBytes {
		return "", fmt.Errorf("%s is not a file of at most %d KiB", path, maxKeyBytes>>10)
	}
	key, err := io.ReadAll(transform.NewReader(io.LimitReader(file, maxKeyBytes), unicode.BOMOverride(transform.Nop)))
	return string(key), err
}

// runForSecret discards what the command says on stderr, which may have the secret in it.
func runForSecret(ctx context.Context, argv []string, timeout time.Duration) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var output keyBuffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdout, cmd.WaitDelay, cmd.SysProcAttr = &output, time.Second, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	switch err := cmd.Run(); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay): // An agent that it left running may hold the pipe.
		return output.data.String(), nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return "", fmt.Errorf("%s %w", argv[0], ErrTooSlow)
	default:
		return "", fmt.Errorf("%s failed (%w): run it yourself to see why", argv[0], err)
	}
}

type keyBuffer struct{ data bytes.Buffer }

func (b *keyBuffer) Write(data []byte) (int, error) {
	if b.data.Len()+len(data) > maxKeyBytes {
		return 0, fmt.Errorf("it printed more than %d KiB", maxKeyBytes>>10)
	}
	return b.data.Write(data)
}
