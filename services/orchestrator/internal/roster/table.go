package roster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/spindle/spindle/internal/member"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	// Succession is how long an incarnation must be silent to give way to one with a lower version.
	Succession = 2 * member.Interval

	keepExecutors      = 7 * 24 * time.Hour
	keepSamplers       = time.Hour
	keepStoppedSampler = time.Minute

	pollInterval   = 250 * time.Millisecond
	forgetInterval = time.Minute
	tableTimeout   = 2 * time.Second
	// readOverlap covers a write that began before the last read and was committed after it.
	readOverlap = 5 * tableTimeout
)

// An Announcement is what a member said of itself.
type Announcement struct {
	Member  *spindlev1.Member
	Version int64
	Heard   time.Time
	// Drain is the operator's wish, which only the table has.
	Drain bool
}

// Keep returns how long a member stays on record if it says no more. An executor may come back with its workspaces.
func (a Announcement) Keep() time.Duration {
	switch {
	case a.Member.GetRole() == spindlev1.MemberRole_MEMBER_ROLE_EXECUTOR:
		return keepExecutors
	case a.Member.GetState() == spindlev1.MemberState_MEMBER_STATE_STOPPED:
		return keepStoppedSampler
	}
	return keepSamplers
}

func (a Announcement) supersedes(old Announcement) bool {
	return a.Version > old.Version || a.Member.GetIncarnation() != old.Member.GetIncarnation() && a.Heard.Sub(old.Heard) > Succession
}

// A Table shares announcements between nodes.
type Table interface {
	// PutMembers stores those that supersede what it has, as heard now.
	PutMembers(context.Context, []Announcement) error
	// Members returns those that were heard lately.
	Members(ctx context.Context, within time.Duration) ([]Announcement, error)
	// MemberSilence returns for how long a member could have been heard, and was not.
	MemberSilence(ctx context.Context, id uuid.UUID) (time.Duration, error)
	// DrainMember records the operator's wish, and reports whether the member is on record.
	DrainMember(ctx context.Context, id uuid.UUID, drain bool) (bool, error)
	// ForgetMembers deletes those that have been kept for long enough.
	ForgetMembers(context.Context) error
}

// Announce takes a member's word. This node knows at once, and the others once Run has stored it.
func (r *Roster) Announce(described *spindlev1.Member, version int64) error {
	id, err := uuid.Parse(described.GetId())
	if err != nil || described.GetAddress() == "" || described.GetIncarnation() == "" {
		return errors.New("a member needs a UUID, an address and an incarnation")
	}
	announcement := Announcement{Member: described, Version: version, Heard: time.Now()}
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.changed
	if r.take(id, announcement) {
		r.unstored[id] = announcement
	}
	if r.changed != before {
		select {
		case r.news <- struct{}{}:
		default:
		}
	}
	return nil
}

// SetDrain says whether a member should take nothing new, and reports whether it is on record.
// The member learns it from the answer to an announcement, and then announces its new state.
func (r *Roster) SetDrain(ctx context.Context, id uuid.UUID, drain bool) (found bool, _ error) {
	r.store(ctx)
	return r.config.Table.DrainMember(ctx, id, drain)
}

// Drains reports what SetDrain was last told, on any node.
func (r *Roster) Drains(id uuid.UUID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.entries[id] != nil && r.entries[id].drain
}

// Run exchanges announcements with the table until ctx ends. What fails is made up for by
// the next round, and the lease's keeper reports an outage.
func (r *Roster) Run(ctx context.Context) {
	poll, forget := time.NewTicker(pollInterval), time.NewTicker(forgetInterval)
	defer poll.Stop()
	defer forget.Stop()
	for ctx.Err() == nil {
		select {
		case <-r.news:
		case <-poll.C:
			_ = r.Refresh(ctx)
		case <-forget.C:
			r.forget(ctx)
		case <-ctx.Done():
		}
		r.store(context.WithoutCancel(ctx))
	}
}

// Refresh reads what other nodes have heard.
func (r *Roster) Refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, tableTimeout)
	defer cancel()
	r.mu.Lock()
	began, since := time.Now(), r.read
	r.mu.Unlock()
	announcements, err := r.config.Table.Members(ctx, began.Sub(since)+readOverlap)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.read = began
	for _, announcement := range announcements {
		id := uuid.MustParse(announcement.Member.GetId())
		r.take(id, announcement)
		if e := r.entries[id]; e != nil {
			e.drain = announcement.Drain
		}
	}
	return nil
}

func (r *Roster) store(ctx context.Context) {
	r.mu.Lock()
	unstored := maps.Clone(r.unstored)
	r.mu.Unlock()
	if len(unstored) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, tableTimeout)
	defer cancel()
	if r.config.Table.PutMembers(ctx, slices.Collect(maps.Values(unstored))) != nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.unstored, func(id uuid.UUID, a Announcement) bool { return a.Member == unstored[id].Member })
}

func (r *Roster) forget(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, tableTimeout)
	defer cancel()
	if r.config.Table.ForgetMembers(ctx) != nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, e := range r.entries {
		if time.Since(e.last.Heard) > e.last.Keep() && !e.current.Reachable {
			e.close()
			delete(r.entries, id)
			r.notify()
		}
	}
}
