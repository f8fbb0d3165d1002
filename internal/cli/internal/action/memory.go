package action

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	restInterval = 2 * time.Second
	// A process rests while it allocates less than restBytes in an interval, and a burst is burstBytes since memory was last returned.
	restBytes  = 4 << 20
	burstBytes = 1 << 30
)

// returnMemoryAfterBursts gives the system back what a burst of work has left, until ctx ends.
// The runtime would take minutes, and sandboxes on the same machine can use it meanwhile.
func returnMemoryAfterBursts(ctx context.Context) {
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var watch burstWatch
	for ticks := time.Tick(restInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			if metrics.Read(allocated); watch.burstEnded(allocated[0].Value.Uint64()) {
				debug.FreeOSMemory()
			}
		}
	}
}

// A burstWatch is told, once an interval, all that the process has ever allocated.
type burstWatch struct{ last, atLastEnd uint64 }

func (w *burstWatch) burstEnded(allocated uint64) bool {
	ended := allocated-w.last < restBytes && allocated-w.atLastEnd >= burstBytes
	if w.last = allocated; ended {
		w.atLastEnd = allocated
	}
	return ended
}
