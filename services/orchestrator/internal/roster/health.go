package roster

import (
	"context"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/health/grpc_health_v1"
)

const (
	checksPerPatience = 10
	checkTimeout      = time.Second
	// A member that others hear, but that this node cannot reach, is lost after this many times the patience.
	partitionPatiences = 6
	// checkLostFor is how long after its last announcement a lost member is still checked.
	checkLostFor = 10 * time.Minute
)

// startWatching needs the mutex held.
func (r *Roster) startWatching(e *entry) {
	ctx, unwatch := context.WithCancel(r.life)
	e.unwatch = unwatch
	e.link.Point(e.last.Member.GetAddress())
	id := e.current.ID
	r.watchers.Go(func() { r.watch(ctx, id, e) })
}

// watch counts a failed check for no more than it should have taken, so a node that was frozen itself accuses nobody.
func (r *Roster) watch(ctx context.Context, id uuid.UUID, e *entry) {
	interval := r.config.Patience / checksPerPatience
	for ctx.Err() == nil {
		began, due := time.Now(), time.After(interval)
		check, cancel := context.WithTimeout(ctx, checkTimeout)
		_, err := grpc_health_v1.NewHealthClient(e.link).Check(check, &grpc_health_v1.HealthCheckRequest{})
		cancel()
		if err == nil {
			r.amend(ctx, func() { r.passed(e) })
		} else {
			suspect := false
			r.amend(ctx, func() { suspect = r.failed(e, max(interval, min(time.Since(began), checkTimeout)), err) })
			if suspect && r.isSilent(ctx, id) {
				r.amend(ctx, func() { r.lose(e, err) })
			}
		}
		select {
		case <-due:
		case <-ctx.Done():
		}
	}
}

// amend applies a watcher's finding, unless it is about an incarnation that has gone.
func (r *Roster) amend(watching context.Context, change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if watching.Err() == nil {
		change()
	}
}

func (r *Roster) passed(e *entry) {
	if e.lost {
		r.config.Logger.Info("a lost member is back", "member", e.current.ID, "address", e.current.GetAddress())
		e.renew(r.life)
	} else if e.current.Contact.Err() != nil {
		e.current.Contact, e.endContact = context.WithCancelCause(e.current.Life)
	}
	e.failing = 0
	r.publish(e, true)
}

// failed reports whether the member is lost if it has been silent too.
func (r *Roster) failed(e *entry, took time.Duration, cause error) (suspect bool) {
	e.failing += took
	r.publish(e, false)
	switch {
	case e.lost && time.Since(e.last.Heard) > checkLostFor:
		e.rest()
	case !e.lost && e.failing >= partitionPatiences*r.config.Patience:
		r.lose(e, cause)
	case e.failing >= max(r.config.Patience/3, 2*checkTimeout):
		e.endContact(errSilent)
	}
	return !e.lost && e.failing >= r.config.Patience
}

func (r *Roster) isSilent(ctx context.Context, id uuid.UUID) bool {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	silence, err := r.config.Table.MemberSilence(ctx, id)
	return err == nil && silence >= max(r.config.Patience, Succession)
}

func (r *Roster) lose(e *entry, cause error) {
	if time.Since(e.last.Heard) < checkLostFor { // An older loss has been reported before.
		r.config.Logger.Warn("lost a member", "member", e.current.ID, "role", e.current.GetRole(), "address", e.current.GetAddress(), "error", cause)
	}
	e.lost = true
	e.endLife(errSilent)
	r.publish(e, false)
}
