package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spindle/spindle/services/executor/internal/wire"
)

const (
	freezeTimeout  = 10 * time.Second
	freezeInterval = 500 * time.Microsecond
)

// Pause returns once nothing in the sandbox can change a file, and reports whether it has any
// process. What was stopped before stays so after resume, which must be called even on an error.
func (s *Sandbox) Pause() (busy bool, resume func(), err error) {
	s.writing.Lock()
	if !s.Busy() {
		if s.alive.Err() != nil {
			<-s.gone
		}
		return false, s.writing.Unlock, nil
	}
	s.asking.Lock()
	setPaused := s.signalPaused
	if s.freezer != nil {
		setPaused = s.freezer.setFrozen
	}
	resume = func() {
		if setPaused(false) != nil {
			s.stop()
		}
		s.asking.Unlock()
		s.writing.Unlock()
	}
	if err := setPaused(true); err != nil && s.alive.Err() == nil {
		return true, resume, fmt.Errorf("pause a sandbox: %w", err)
	}
	return true, resume, nil
}

func (s *Sandbox) signalPaused(paused bool) error {
	method := wire.Resume
	if paused {
		method = wire.Pause
	}
	_, err := exchangeOnce(context.Background(), s, method, wire.None{})
	return err
}

// setFrozen waits for a freeze to take hold. A thaw does at once.
func (c *cgroup) setFrozen(frozen bool) error {
	control, values, report, done := "freezer.state", map[bool]string{true: "FROZEN", false: "THAWED"}, "freezer.state", "FROZEN"
	if c.v2 {
		control, values, report, done = "cgroup.freeze", map[bool]string{true: "1", false: "0"}, "cgroup.events", "frozen 1"
	}
	for began := time.Now(); time.Since(began) < freezeTimeout; time.Sleep(freezeInterval) {
		// Version 1 can miss a process that is forking, until it is told again.
		if err := setCgroup(c.dir, control, values[frozen]); err != nil || !frozen {
			return err
		}
		if state, err := os.ReadFile(filepath.Join(c.dir, report)); err != nil || strings.Contains(string(state), done) {
			return err
		}
	}
	return errors.New("its processes would not freeze")
}
