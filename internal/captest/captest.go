// Package captest caps the memory and the time of a test that goes past a limit.
package captest

import (
	"fmt"
	"runtime/metrics"
	"testing"
	"time"
)

// The caps.
const (
	Memory = 2 << 30
	Time   = 2 * time.Minute
)

const lookEvery = 50 * time.Millisecond

// Cap ends the process, with the test's name, if it passes a cap before the test and its clean-up are done.
// Call it after t.Parallel, and outside synctest's bubble. Parallel subtests each call it, or their wait for a turn would count.
//
// Memory is all that the Go runtime has ever had at once, so no peak is missed between two looks.
// It includes the process's other tests, and leaves out its children and the race detector.
func Cap(t testing.TB) { hold(t, Memory, Time) }

func hold(t testing.TB, memory uint64, duration time.Duration) {
	name, began := t.Name(), time.Now()
	look := func() {
		if most := peak(); most > memory {
			panic(fmt.Sprintf("%s has passed its cap of %d MiB, with %d", name, memory>>20, most>>20))
		}
		if time.Since(began) > duration {
			panic(fmt.Sprintf("%s has passed its cap of %s", name, duration))
		}
	}
	over, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		for tick := time.Tick(lookEvery); ; look() {
			select {
			case <-tick:
			case <-over:
				look()
				close(stopped) // Not after a panic, or the process could exit first.
				return
			}
		}
	}()
	t.Cleanup(func() {
		close(over)
		<-stopped
		t.Logf("the process's peak is %d MiB", peak()>>20)
	})
}

// peak relies on the runtime, which keeps what it has given back to the kernel mapped.
func peak() uint64 {
	mapped := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
	metrics.Read(mapped)
	return mapped[0].Value.Uint64()
}

// Lower gives a limit another value until the test ends. Neither that nor a test above it can be parallel.
func Lower[T any](t testing.TB, limit *T, to T) {
	t.Setenv("SPINDLE_TEST_LOWERS_A_LIMIT", "1") // This is what forbids it.
	was := *limit
	*limit = to
	t.Cleanup(func() { *limit = was })
}
