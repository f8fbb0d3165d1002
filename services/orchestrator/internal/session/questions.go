package session

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	questionSweepInterval = time.Second
	// maxExpiryDuration keeps one slow load from holding up the other threads' questions.
	maxExpiryDuration = 5 * time.Second
)

// ExpireQuestions ends the questions, and the waits, whose time is up, whether or not their threads are loaded, until ctx ends.
func (r *Registry) ExpireQuestions(ctx context.Context) {
	chore.Every(ctx, questionSweepInterval, func() {
		keys, _ := r.config.Store.QuestionsDue(ctx) // The lease's keeper reports an outage.
		var loads errgroup.Group
		loads.SetLimit(maxAdoptions)
		for _, key := range keys {
			loads.Go(func() error {
				ctx, cancel := context.WithTimeout(ctx, maxExpiryDuration)
				defer cancel()
				return r.Update(ctx, key, func(log *thread.Log) error { log.Expire(); return nil })
			})
		}
		_ = loads.Wait() // What fails is found again.
	})
}
