package placement

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spindle/spindle/services/orchestrator/internal/roster"
)

func TestSlowFailuresUseUpAWaitButOneLongAttemptDoesNot(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const limit = 20 * time.Second
		// persist has so many attempts fail, each after a while.
		persist := func(failures int, after time.Duration) error {
			w := &waiter{Wait: Wait{Limit: limit}, pool: &Pool{roster: new(roster.Roster)}}
			return w.persist(t.Context(), func() error {
				if failures--; failures < 0 {
					return nil
				}
				time.Sleep(after)
				return &obstacle{reason: "it is down"}
			})
		}
		began := time.Now()
		if err := persist(1000, 2*time.Second); !errors.Is(err, ErrGaveUp) || time.Since(began) > limit+2*time.Second {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
		if err := persist(1, time.Hour); err != nil {
			t.Error(err)
		}
	})
}
