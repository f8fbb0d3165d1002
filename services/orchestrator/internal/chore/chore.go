// Package chore paces work: it repeats it, pauses it and wakes it.
package chore

import (
	"context"
	"time"
)

// Every does work now and at each interval, until ctx ends.
func Every(ctx context.Context, interval time.Duration, work func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		work()
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// Sleep waits for a time. If ctx ends first, it returns the cause.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Signal wakes the reader of a channel that has room for one signal. It never waits.
func Signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}
