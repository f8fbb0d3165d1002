package placement

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// An Outpost is where a thread that has no workspace gets an executor's help. No row names it: while the
// executors stay the same, every node comes to the same one, so a new owner finds the calls of the last.
type Outpost struct {
	pool   *Pool
	thread uuid.UUID
	last   atomic.Pointer[uuid.UUID]
}

// Outpost returns a thread's.
func (p *Pool) Outpost(thread uuid.UUID) *Outpost { return &Outpost{pool: p, thread: thread} }

// Use is as a workspace's. The attempt's site has none.
func (o *Outpost) Use(ctx context.Context, wait Wait, try func(context.Context, Attempt) error) error {
	waiter := &waiter{pool: o.pool, Wait: wait}
	return waiter.persist(ctx, func() error {
		e, found := o.choose()
		if !found {
			return noneRunning(nil)
		}
		o.last.Store(&e.ID)
		return e.Do(ctx, func(ctx context.Context) error {
			return try(ctx, Attempt{Site: Site{Executor: e}, Admitted: waiter.over})
		})
	})
}

// Executor returns the one that this node has last used, if any.
func (o *Outpost) Executor() (id uuid.UUID, used bool) {
	if last := o.last.Load(); last != nil {
		return *last, true
	}
	return uuid.Nil, false
}

// choose hashes by rendezvous. One that is out of reach stays chosen until it is lost, since it may have a call's result.
func (o *Outpost) choose() (best Executor, found bool) {
	var highest uuid.UUID
	for _, m := range o.pool.roster.Members(spindlev1.MemberRole_MEMBER_ROLE_EXECUTOR) {
		e, rank := executorOf(m), uuid.NewSHA1(o.thread, m.ID[:])
		if rank[0] >>= 1; e.serving() {
			rank[0] |= 1 << 7 // One that is draining comes after all that are not.
		}
		if !e.gone() && slices.Compare(rank[:], highest[:]) > 0 {
			best, highest, found = e, rank, true
		}
	}
	return best, found
}
