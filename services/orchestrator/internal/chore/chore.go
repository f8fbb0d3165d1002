// Package chore repeats background work.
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
