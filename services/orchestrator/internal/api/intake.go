package api

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

// A request takes about three times its size in memory. These bound those in progress on a node.
const (
	maxTenantIntakeBytes = maxRequestBytes + 160<<20
	maxIntakeBytes       = 2 * maxTenantIntakeBytes
)

var errNoRoom = fault.Later(time.Second, "too many large requests are in progress: try again")

// An intake shares a node's room for large requests among tenants. Once it is full, the tenant that has
// most loses its largest request to one that has less, so each can always have an equal share. Its zero value is empty.
type intake struct {
	mu     sync.Mutex
	claims []*claim
	// left, if anyone waits for it, is closed when a claim leaves.
	left chan struct{}
}

// A claim is one request's room.
type claim struct {
	tenant uuid.UUID
	// end makes the request leave soon. It is called under the intake's lock, and never once the claim has left.
	end   func()
	bytes int64
	ended bool
}

// grow gives a claim more room, and may wait for a request that it has ended to leave.
func (in *intake) grow(ctx context.Context, c *claim, bytes int64) error {
	for {
		left, err := in.try(c, bytes)
		if left == nil {
			return err
		}
		select {
		case <-left:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// try returns a channel if it is to be called again after that.
func (in *intake) try(c *claim, bytes int64) (<-chan struct{}, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	var total, staying, own int64
	held := map[uuid.UUID]int64{}
	for _, other := range in.claims {
		if total += other.bytes; other.tenant == c.tenant {
			own += other.bytes
		}
		if !other.ended {
			staying += other.bytes
			held[other.tenant] += other.bytes
		}
	}
	switch {
	case c.ended || own+bytes > maxTenantIntakeBytes:
		return nil, errNoRoom
	case total+bytes <= maxIntakeBytes:
		if c.bytes == 0 {
			in.claims = append(in.claims, c)
		}
		c.bytes += bytes
		return nil, nil
	case staying+bytes > maxIntakeBytes:
		others := slices.DeleteFunc(slices.Clone(in.claims), func(other *claim) bool { return other.ended || held[other.tenant] <= own+bytes })
		if len(others) == 0 {
			return nil, errNoRoom
		}
		largest := slices.MaxFunc(others, func(a, b *claim) int {
			return cmp.Or(cmp.Compare(held[a.tenant], held[b.tenant]), cmp.Compare(a.bytes, b.bytes))
		})
		largest.ended = true
		largest.end()
	}
	in.left = cmp.Or(in.left, make(chan struct{}))
	return in.left, nil
}

func (in *intake) leave(c *claim) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.claims = slices.DeleteFunc(in.claims, func(other *claim) bool { return other == c }); in.left != nil {
		close(in.left)
		in.left = nil
	}
}
