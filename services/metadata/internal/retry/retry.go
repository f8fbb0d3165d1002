// Package retry waits out the outage of something that the service needs.
package retry

import (
	"context"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v7"
)

const (
	firstPause = 50 * time.Millisecond
	maxPause   = time.Second
)

// Until repeats an operation until it succeeds or ctx ends.
// It logs an outage once, however long it lasts.
func Until[T any](ctx context.Context, logger *slog.Logger, needed string, operation func() (T, error)) (T, error) {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = firstPause, maxPause
	waited := false
	result, err := backoff.Retry(ctx, operation, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) {
			if !waited {
				logger.WarnContext(ctx, "waiting for "+needed, "error", err)
			}
			waited = true
		}))
	if waited && err == nil {
		logger.InfoContext(ctx, needed+" is back")
	}
	return result, err
}
