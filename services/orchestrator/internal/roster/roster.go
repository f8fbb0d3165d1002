// Package roster knows the cluster's samplers and executors: what they have
// announced, to this node or another, and whether they answer this one.
package roster

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc"

	"github.com/spindle/spindle/internal/rpc"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A Member is a sampler or an executor as it stood at one moment. Nobody may change it.
// Its state is LOST if that is this node's judgement.
type Member struct {
	*spindlev1.Member
	ID uuid.UUID
	// Version is that of its last announcement, which may have said nothing new.
	Version int64
	// Conn follows the member from one address, and one incarnation, to the next.
	Conn grpc.ClientConnInterface
	// Reachable is whether its last health check passed, or it has just appeared and none has failed.
	Reachable bool
	// Life ends when it is lost, has stopped, or has a new incarnation.
	Life context.Context
	// Contact ends with Life, or sooner: after a third of the silence that it takes to be lost.
	Contact context.Context
}

// Config is what a roster stands on.
type Config struct {
	Table Table
	Mesh  rpc.Mesh
	// Patience is how long a member must be out of reach, and silent, to be lost.
	Patience time.Duration
	Logger   *slog.Logger
}

// A Roster is safe for concurrent use. Reading it touches only memory.
type Roster struct {
	config Config
	// life bounds the members' watchers.
	life     context.Context
	end      context.CancelFunc
	watchers sync.WaitGroup
	// news signals an announcement that other nodes should not have to wait for.
	news chan struct{}

	mu      sync.Mutex
	entries map[uuid.UUID]*entry
	changed chan struct{}
	// unstored has the announcements that only this node knows.
	unstored map[uuid.UUID]Announcement
	// read is when the last successful read of the table began.
	read time.Time
}

// Load returns a roster of all the members on record. Call Run to keep it current, and Close when done.
func Load(ctx context.Context, config Config) (*Roster, error) {
	r := &Roster{
		config: config, news: make(chan struct{}, 1), changed: make(chan struct{}),
		entries: map[uuid.UUID]*entry{}, unstored: map[uuid.UUID]Announcement{}, read: time.Now().Add(-keepExecutors),
	}
	r.life, r.end = context.WithCancel(context.WithoutCancel(ctx))
	if err := r.Refresh(ctx); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Close ends every connection. Nothing may be using the roster.
func (r *Roster) Close() {
	r.end()
	r.watchers.Wait()
	for _, e := range r.entries {
		e.close()
	}
}

// Members returns all that are on record in a role, whatever their state, in the order of their ids.
func (r *Roster) Members(role spindlev1.MemberRole) []Member {
	r.mu.Lock()
	defer r.mu.Unlock()
	var members []Member
	for _, e := range r.entries {
		if e.current.GetRole() == role {
			members = append(members, e.current)
		}
	}
	slices.SortFunc(members, func(a, b Member) int { return bytes.Compare(a.ID[:], b.ID[:]) })
	return members
}

// Find reports false for a member that is not on record. One that first announced itself
// to another node a moment ago may not be yet: Refresh before giving it up.
func (r *Roster) Find(id uuid.UUID) (Member, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.entries[id]; e != nil {
		return e.current, true
	}
	return Member{}, false
}

// Changed returns a channel that is closed when any member next changes. Take it before reading the members.
func (r *Roster) Changed() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.changed
}

// notify needs the mutex held.
func (r *Roster) notify() {
	close(r.changed)
	r.changed = make(chan struct{})
}
