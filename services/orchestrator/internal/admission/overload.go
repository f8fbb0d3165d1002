package admission

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	// A node is overloaded while its commits stand in line for longer than overloadDelay, and it has overloadTurns or more.
	// Every step waits for commits, and no tenant can slow them but by load. With fewer turns, more would not be the cause.
	overloadDelay = 25 * time.Millisecond
	overloadTurns = 64
	// retryWhenOverloaded is the least that a caller is asked to wait.
	retryWhenOverloaded = time.Second
)

// working has the turns that this node has let past their quotas, by tenant. Its zero value has none.
type working struct {
	mu      sync.Mutex
	threads map[thread.Key]bool
	tenants map[uuid.UUID]int
}

func (w *working) enter(_ context.Context, turn *extension.Turn) (leave func(), _ error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.threads == nil {
		w.threads, w.tenants = map[thread.Key]bool{}, map[uuid.UUID]int{}
	}
	key := turn.Key
	w.threads[key] = true
	w.tenants[key.Tenant]++
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.threads, key)
		if w.tenants[key.Tenant]--; w.tenants[key.Tenant] == 0 {
			delete(w.tenants, key.Tenant)
		}
	}, nil
}

// wouldCrowd reports whether an input would add a turn to many, of which its tenant has an equal share or more.
func (w *working) wouldCrowd(key thread.Key) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.threads) >= overloadTurns && !w.threads[key] && w.tenants[key.Tenant]*len(w.tenants) >= len(w.threads)
}

// refuseIfOverloaded keeps the turns that have been accepted at their speed. It spares tenants that have few.
func (g *Gate) refuseIfOverloaded(key thread.Key) error {
	if !g.working.wouldCrowd(key) || g.config.CommitDelay() <= overloadDelay {
		return nil
	}
	wait := retryWhenOverloaded + rand.N(retryWhenOverloaded) //nolint:gosec // It only keeps callers from returning together.
	return fault.Later(wait, "this orchestrator has more turns than it can carry: try again, or add machines")
}
