package sandbox

import (
	"context"
	"fmt"

	"github.com/spindle/spindle/services/executor/internal/wire"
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
	if s.cgroup.CanFreeze() {
		setPaused = s.cgroup.SetFrozen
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
