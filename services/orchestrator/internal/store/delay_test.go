package store

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTheDelayIsWhatCommitsTakeBeyondTheirUsualTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ms = time.Millisecond
		var g delayGauge
		for _, c := range []struct{ took, during, want time.Duration }{
			{40 * ms, time.Second, 0},
			{100 * ms, time.Second, 0},
			{300 * ms, 2 * time.Second, 180 * ms},
			{ms, time.Second, 0},
			{200 * ms, 400 * ms, 197 * ms}, // An overload that returns.
			{ms, waryTime, 0},
			{200 * ms, 600 * ms, 0}, // A few slow flushes.
			{ms, time.Second, 0},
			{40 * ms, baselineWindow, 37 * ms},
			{40 * ms, baselineWindow + time.Second, 0},
			{300 * ms, 2 * time.Second, 180 * ms},
		} {
			for range c.during / c.took {
				began := time.Now()
				time.Sleep(c.took)
				g.noteSince(began)
			}
			if g.read() != c.want {
				t.Errorf("commits of %v for %v read as %v, want %v", c.took, c.during, g.read(), c.want)
			}
		}
		if time.Sleep(2 * time.Second); g.read() != 0 {
			t.Errorf("with no commits it reads %v", g.read())
		}
	})
}
