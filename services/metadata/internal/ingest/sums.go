package ingest

import (
	"context"
	"log/slog"
	"time"

	"github.com/spindle/spindle/services/metadata/internal/store"
)

const (
	sumEvery = 30 * time.Second
	// settleTime lets an hour's last facts arrive, so that it is usually summed up once.
	settleTime = 30 * time.Second
)

// SumUp keeps the store's sums of past hours and days current until ctx ends. Only the speed of statistics depends on it.
func SumUp(ctx context.Context, in *store.Store, logger *slog.Logger) {
	for tick := time.Tick(sumEvery); ctx.Err() == nil; {
		if err := in.SumUp(ctx, time.Now().Add(-settleTime)); err != nil && ctx.Err() == nil && !store.IsOutage(err) {
			logger.WarnContext(ctx, "statistics will be slower", "error", err)
		}
		select {
		case <-tick:
		case <-ctx.Done():
		}
	}
}
