package courier

import (
	"context"
	"slices"
	"sync"
	"time"

	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/session"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// watchRound is how long an executor may keep a watch's request, and so how long a watch can outlast its wait.
const watchRound = 30 * time.Second

// watch has a request open at an executor for each wait for a process that is this node's to see to, until ctx ends.
// That needs neither the thread's session nor its turn.
func (c *Courier) watch(ctx context.Context) {
	var (
		watchers sync.WaitGroup
		watching sync.Map
	)
	defer watchers.Wait()
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		watches, _ := c.Store.TakeWatches(ctx) // The lease's keeper reports an outage.
		for _, watch := range watches {
			if _, already := watching.LoadOrStore(watch, true); !already {
				watchers.Go(func() {
					defer watching.Delete(watch)
					if c.awaitExit(ctx, watch) == nil { // Otherwise the next sweep takes it up again.
						_ = c.Store.EndWatch(ctx, watch)
					}
				})
			}
		}
		select {
		case <-ticker.C:
		case <-c.Store.Watched():
		case <-ctx.Done():
		}
	}
}

// awaitExit returns nil once a wait has ended, or a letter is on its way to end it.
func (c *Courier) awaitExit(ctx context.Context, watch store.Watch) error {
	for {
		summary, err := c.Store.Thread(ctx, watch.Thread)
		i := slices.IndexFunc(summary.GetWaits(), func(wait *spindlev1.Wait) bool { return wait.GetId() == watch.WaitID.String() })
		if i < 0 {
			return err
		}
		environments, err := c.Store.ThreadEnvironments(ctx, watch.Thread)
		if err != nil {
			return err
		}
		executor := c.Sessions.Preview(session.Draft{Key: watch.Thread, Environments: environments}).Executor
		if running, err := executor.AwaitExit(ctx, summary.GetWaits()[i].GetProcess(), watchRound); err != nil {
			return err
		} else if !running {
			exited := &storedv1.Letter{Kind: &storedv1.Letter_Exited{Exited: watch.WaitID.String()}}
			return c.Send(ctx, thread.Letter{ID: watch.WaitID, To: watch.Thread, Letter: exited})
		}
	}
}
