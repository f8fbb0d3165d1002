package action

import "testing"

func TestABurstEndsOnceAndOnlyAtRest(t *testing.T) {
	var watch burstWatch
	var allocated uint64
	for i, interval := range []struct {
		bytes uint64
		ends  bool
	}{{burstBytes / 2, false}, {0, false}, {burstBytes, false}, {restBytes, false}, {restBytes - 1, true}, {0, false}} {
		if allocated += interval.bytes; watch.burstEnded(allocated) != interval.ends {
			t.Errorf("interval %d: want %v", i, interval.ends)
		}
	}
}
