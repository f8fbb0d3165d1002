package codex_test

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spindle/spindle/e2e/rig"
)

const (
	// exited is printed when the client ends, which no test lets it do.
	exited = "THE CLIENT EXITED"
	// glance is the pause between two looks at a screen, since tmux signals no change.
	glance = 40 * time.Millisecond
)

// A screen is the stock terminal client, in a tmux server of its own.
type screen struct {
	w      *world
	relay  *relay
	socket string
}

func (w *world) screen() *screen {
	w.t.Helper()
	s := &screen{w: w, relay: w.relay(), socket: w.Path("tmux.socket")}
	rig.Start(w.t, w.stockCommand("tmux", "-S", s.socket, "-f", "/dev/null", "-u", "-D"))
	// The socket is there before tmux listens on it.
	s.until("tmux to start", func() bool { return exec.Command("tmux", "-S", s.socket, "-N", "list-sessions").Run() == nil })
	return s
}

func (s *screen) tmux(args ...string) string {
	s.w.t.Helper()
	output, err := exec.Command("tmux", append([]string{"-S", s.socket, "-N", "-u"}, args...)...).CombinedOutput()
	if err != nil {
		s.w.t.Fatalf("tmux %q: %v: %s", args, err, output)
	}
	return string(output)
}

func (s *screen) until(what string, holds func() bool) {
	s.w.t.Helper()
	for deadline := time.Now().Add(rig.Patience); !holds(); time.Sleep(glance) {
		if time.Now().After(deadline) {
			s.w.t.Fatalf("gave up waiting for %s. The screen:\n%s", what, s.text())
		}
	}
}

// open starts a client in place of any that is there, and waits until it has a thread.
func (s *screen) open(args ...string) {
	s.w.t.Helper()
	if s.tmux("list-sessions") != "" {
		s.tmux("kill-session")
	}
	s.tmux(slices.Concat([]string{
		"new-session", "-d", "-E", "-x", "160", "-y", "120", "-c", s.w.Cwd, "sh", "-c", `"$@"; echo ` + exited + "; exec cat", "sh", stockClient,
	}, args, remote(s.relay.url))...)
	s.shows(`(?i)gpt-5\.5 medium · /`)
}

func (s *screen) text() string { return s.tmux("capture-pane", "-p") }

// shows waits for patterns to be on the screen, in this order.
func (s *screen) shows(patterns ...string) {
	s.w.t.Helper()
	pattern := regexp.MustCompile("(?s)" + strings.Join(patterns, ".*"))
	s.until(pattern.String(), func() bool {
		text := s.text()
		if strings.Contains(text, exited) {
			s.w.t.Fatalf("the client exited:\n%s", text)
		}
		return pattern.MatchString(text)
	})
}

// rests waits until no turn is running, and patterns are on the screen.
func (s *screen) rests(patterns ...string) {
	s.w.t.Helper()
	s.shows(patterns...)
	s.until("the turn to end", func() bool { return !strings.Contains(s.text(), "esc to interrupt") })
}

func (s *screen) press(keys ...string) { s.tmux(append([]string{"send-keys"}, keys...)...) }

// enter types a line, sees it in the composer, and sends it.
func (s *screen) enter(line string) {
	s.w.t.Helper()
	s.press("-l", "--", line)
	s.shows(`─\n[›!] ?` + regexp.QuoteMeta(strings.TrimPrefix(line, "!")))
	s.press("Enter")
}

// accept takes a question's first choice. The client drops keys that come too soon, and an extra Enter does nothing.
func (s *screen) accept() {
	s.w.t.Helper()
	s.until("the question to go", func() bool {
		s.press("Enter")
		return !strings.Contains(s.text(), "Yes, proceed")
	})
}
