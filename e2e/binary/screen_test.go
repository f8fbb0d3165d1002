package binary_test

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/spindle/spindle/e2e/rig"
)

// A screen is a program on a terminal of its own.
type screen struct {
	t      *testing.T
	cmd    *exec.Cmd
	master *os.File
	output chan string
	shown  string
	// read is how much of shown earlier waits have passed.
	read int
}

func openScreen(t *testing.T, user *rig.User, args ...string) *screen {
	t.Helper()
	return openTerminal(t, user.Command(rig.Binary(), args...))
}

func openTerminal(t *testing.T, cmd *exec.Cmd) *screen {
	t.Helper()
	cmd.SysProcAttr.Setpgid, cmd.Env = false, append(cmd.Env, "NO_COLOR=1")
	master, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 120})
	must(t, err)
	s := &screen{t: t, cmd: cmd, master: master, output: make(chan string)}
	go func() {
		defer close(s.output)
		buffer := make([]byte, 4096)
		for n, err := master.Read(buffer); err == nil; n, err = master.Read(buffer) {
			s.output <- strings.ReplaceAll(string(buffer[:n]), "\r", "")
		}
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // It has most often ended.
		for s.more() {
			continue
		}
		master.Close()
	})
	return s
}

// more waits for output, and reports false at its end.
func (s *screen) more() bool {
	select {
	case text, open := <-s.output:
		s.shown += text
		return open
	case <-time.After(rig.Patience):
		s.t.Fatalf("the screen stands still:\n%s", s.shown)
		return false
	}
}

// await waits for some texts in this order, after those of earlier waits.
func (s *screen) await(texts ...string) {
	s.t.Helper()
	for _, text := range texts {
		for !strings.Contains(s.shown[s.read:], text) {
			if !s.more() {
				s.t.Fatalf("want %q next, got:\n%s", text, s.shown)
			}
		}
		s.read += strings.Index(s.shown[s.read:], text) + len(text)
	}
}

func (s *screen) press(keys string) {
	s.t.Helper()
	_, err := s.master.WriteString(keys)
	must(s.t, err)
}

// answer waits for a question with some texts, and presses keys at its prompt.
func (s *screen) answer(keys string, texts ...string) {
	s.t.Helper()
	s.await(append(texts, "Allow? [y/a/N/s] ")...)
	s.press(keys)
}

func (s *screen) expectExit(code int, texts ...string) {
	s.t.Helper()
	s.await(texts...)
	for s.more() {
		continue
	}
	if err := s.cmd.Wait(); s.cmd.ProcessState.ExitCode() != code {
		s.t.Fatalf("want exit code %d, got %v:\n%s", code, err, s.shown)
	}
}
