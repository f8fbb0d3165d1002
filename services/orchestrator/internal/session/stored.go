package session

import (
	"context"
	"errors"
	"time"

	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/custody"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const sweepsPerLifetime = 60

// stopAgainAfter is how long a deletion waits for a turn to end before it stops the thread once more.
const stopAgainAfter = 500 * time.Millisecond

var (
	errDeleted = errors.New("the thread was deleted")
	errRevived = errors.New("the thread has begun another turn")
	errInUse   = errors.New("the thread is in use")
)

// Amend is Update for a change that needs none of a thread's history, such as
// its name. If the thread is neither loaded nor running, it stays unloaded.
func (r *Registry) Amend(ctx context.Context, key thread.Key, change func(*thread.Log) error) error {
	handled, err := r.unloaded(ctx, key, func(ctx context.Context, claim store.Claim, log *thread.Log) error {
		if err := change(log); err != nil {
			return err
		}
		batch, _ := log.Take()
		followers := r.config.Feeds.Writer(key, batch.After, false)
		defer followers.Close()
		if err := r.config.Store.Append(ctx, claim, batch); err != nil {
			return err
		}
		followers.Committed(batch)
		return nil
	})
	if handled {
		return err
	}
	return r.Update(ctx, key, change)
}

// Delete stops a thread's turns, so that each has its fact, and removes the thread.
func (r *Registry) Delete(ctx context.Context, key thread.Key, receipt *thread.Receipt) (custody.Leftovers, error) {
	return r.deleteIf(ctx, key, receipt, func(*thread.Log) error { return nil })
}

func (r *Registry) deleteIf(ctx context.Context, key thread.Key, receipt *thread.Receipt, check func(*thread.Log) error) (custody.Leftovers, error) {
	left := make(chan custody.Leftovers, 1)
	remove := func(ctx context.Context, claim store.Claim) error {
		leftovers, err := r.config.Store.DeleteThread(ctx, claim, receipt)
		left <- leftovers
		return err
	}
	handled, err := r.unloaded(ctx, key, func(ctx context.Context, claim store.Claim, log *thread.Log) error {
		if err := check(log); err != nil {
			return err
		}
		return remove(ctx, claim)
	})
	for !handled {
		err = r.deleteLoaded(ctx, key, check, remove)
		handled = !errors.Is(err, errRevived)
	}
	if err != nil {
		return custody.Leftovers{}, err
	}
	return <-left, nil
}

func (r *Registry) deleteLoaded(ctx context.Context, key thread.Key, check func(*thread.Log) error, remove func(context.Context, store.Claim) error) error {
	err := r.Update(ctx, key, func(log *thread.Log) (err error) {
		if err = check(log); err == nil {
			log.Retire()
		}
		return err
	})
	if err != nil {
		return err
	}
	// The turn that is awaited may be a later one, which nobody has stopped.
	briefly, cancel := context.WithTimeout(ctx, stopAgainAfter)
	defer cancel()
	if err := r.config.Feeds.AwaitIdle(briefly, key); err != nil && (briefly.Err() == nil || ctx.Err() != nil) {
		return err
	}
	return r.with(ctx, key, func(s *session) error { return s.deleteIdle(ctx, remove) })
}

// deleteIdle removes the thread on the session's own goroutine, so that no turn can begin meanwhile:
// one that was deleted in mid-request would have no fact, and would never give back its reservation.
func (s *session) deleteIdle(ctx context.Context, remove func(context.Context, store.Claim) error) error {
	err := s.send(ctx, func(log *thread.Log) error {
		if log.Turn != nil {
			return errRevived
		}
		defer s.abort(errDeleted) // After an error too, the session may be of a thread that is gone.
		return remove(ctx, s.claim)
	}, false)
	if err == nil {
		<-s.closed
	}
	return err
}

// unloaded runs use on a thread that has no session and no turn, with a log that
// knows only its summary. It reports false, and has the thread loaded, for any other.
func (r *Registry) unloaded(ctx context.Context, key thread.Key, use func(context.Context, store.Claim, *thread.Log) error) (handled bool, _ error) {
	outcome := make(chan error, 1)
	// It takes the thread's place in the live map meanwhile, so that it is the one writer.
	_, err := r.await(ctx, key, func(ctx context.Context, key thread.Key) (*session, error) {
		claim, err := r.config.Store.Claim(ctx, key)
		if err != nil {
			return nil, err
		}
		if claim.Busy {
			return r.loadClaimed(ctx, claim)
		}
		defer r.config.Store.Release(ctx, claim) //nolint:errcheck // It would be free when the lease ends.
		summary, err := r.config.Store.Thread(ctx, key)
		if err == nil {
			err = use(ctx, claim, thread.LogOfSummary(key, summary, time.Now))
		}
		outcome <- err
		return nil, errClosed
	})
	select {
	case err = <-outcome:
		return true, err
	default:
		return err != nil && !errors.Is(err, errClosed), err
	}
}

// DeleteIfIdle is Delete for a thread that has had no turn and no change for a time. It fails for any other.
func (r *Registry) DeleteIfIdle(ctx context.Context, key thread.Key, idle time.Duration) (custody.Leftovers, error) {
	return r.deleteIf(ctx, key, nil, func(log *thread.Log) error {
		if log.Turn != nil || time.Since(log.Summary().GetUpdateTime().AsTime()) < idle {
			return errInUse
		}
		return nil
	})
}

// Expire deletes ephemeral threads that have been idle for a lifetime, until ctx ends.
func (r *Registry) Expire(ctx context.Context, lifetime time.Duration) {
	chore.Every(ctx, lifetime/sweepsPerLifetime, func() {
		keys, _ := r.config.Store.Expired(ctx, lifetime)
		for _, key := range keys {
			_, _ = r.DeleteIfIdle(ctx, key, lifetime) // One that stays is found again, here or by its owner. Its files are swept.
		}
	})
}
