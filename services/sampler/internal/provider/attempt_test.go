package provider

import (
	"errors"
	"testing"
	"time"

	"github.com/spindle/spindle/internal/captest"
)

func TestAResponseIsBoundedInSizeAndTime(t *testing.T) {
	captest.Cap(t)
	for want, a := range map[error]*attempt{
		nil:         {received: 256 << 20, started: time.Now().Add(-3 * time.Hour)},
		errTooLarge: {received: 256<<20 + 1, started: time.Now()},
		errTooLong:  {started: time.Now().Add(-4*time.Hour - time.Second)},
	} {
		a.Provider, a.silence, a.flush = &Provider{}, time.NewTimer(time.Hour), func() error { return nil }
		if err := a.pause(); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
