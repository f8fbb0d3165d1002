// Package courier carries changes from one thread to another: a sub-agent's creation, mail, tasks, and the end of
// a wait for a process. Each is a letter, which is in Postgres before anyone relies on it, and is taken in by its thread's
// own writer in the commit that marks it delivered. So it arrives once, whichever nodes come and go.
package courier

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/keyed"
	"github.com/spindle/spindle/services/orchestrator/internal/session"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/siblings"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/workspaces"
)

const (
	// sweepInterval is how long a letter can lie if the node that posted it could not deliver it.
	sweepInterval = time.Second
	// deliveryTimeout keeps one slow thread from holding up the others' letters.
	deliveryTimeout = 10 * time.Second
	maxDeliveries   = 32
)

// A Courier is safe for concurrent use once its fields are set.
type Courier struct {
	Store      *store.Store
	Sessions   *session.Registry
	Siblings   *siblings.Set
	Settings   *settings.Resolver
	Workspaces workspaces.Keeper
	Logger     *slog.Logger

	// visits keeps two deliveries from reading the same letters, which would cost the thread its session.
	visits keyed.Mutex[thread.Key]
}

// Run delivers the letters that commits send, and any that are left lying, and watches processes, until ctx ends.
func (c *Courier) Run(ctx context.Context) {
	var deliveries errgroup.Group
	deliveries.SetLimit(maxDeliveries)
	defer deliveries.Wait() //nolint:errcheck // They return none.
	deliver := func(key thread.Key) {
		deliveries.Go(func() error { c.hasten(ctx, key); return nil })
	}
	var chores sync.WaitGroup
	defer chores.Wait()
	chores.Go(func() { c.watch(ctx) })
	chores.Go(func() {
		chore.Every(ctx, sweepInterval, func() {
			keys, _ := c.Store.Addressees(ctx) // The lease's keeper reports an outage.
			for _, key := range keys {
				if !c.visits.Held(key) {
					deliver(key)
				}
			}
		})
	})
	for {
		select {
		case key := <-c.Store.Posted():
			deliver(key)
		case <-ctx.Done():
			return
		}
	}
}

// Send posts a letter. It returns once that is delivered or, if its thread is out of reach, is sure to be.
func (c *Courier) Send(ctx context.Context, letter thread.Letter) error {
	if err := c.Store.Post(ctx, letter); err != nil {
		return err
	}
	c.hasten(ctx, letter.To)
	return nil
}

// hasten delivers a thread's letters now, on whichever node has it. If that fails, a sweep does.
func (c *Courier) hasten(ctx context.Context, key thread.Key) {
	ctx, cancel := context.WithTimeout(ctx, deliveryTimeout)
	defer cancel()
	err := c.Deliver(ctx, key)
	if owner, elsewhere := errors.AsType[*store.OwnedElsewhereError](err); elsewhere && owner.Address != "" {
		err = c.askSibling(ctx, owner.Address, key)
	}
	if err != nil {
		c.Logger.Debug("letters are left for a sweep", "thread", key.ID, "error", err)
	}
}

func (c *Courier) askSibling(ctx context.Context, address string, key thread.Key) error {
	conn, err := c.Siblings.Conn(address)
	if err == nil {
		_, err = clusterv1.NewClusterServiceClient(conn).DeliverLetters(ctx, &clusterv1.DeliverLettersRequest{Thread: siblings.Name(key)})
	}
	return err
}

// Deliver has a thread take in its letters. If another node has it, the error is a *store.OwnedElsewhereError.
func (c *Courier) Deliver(ctx context.Context, key thread.Key) error {
	leave, err := c.visits.Lock(ctx, key)
	if err != nil {
		return err
	}
	defer leave()
	for {
		letters, err := c.Store.Letters(ctx, key)
		if len(letters) == 0 {
			return err
		}
		if err := c.handOver(ctx, key, letters); err != nil || len(letters) < store.LettersPerRead {
			return err
		}
	}
}

func (c *Courier) handOver(ctx context.Context, key thread.Key, letters []thread.Letter) error {
	if slices.ContainsFunc(letters, thread.Letter.GetDelete) {
		return c.Delete(ctx, key, nil)
	}
	write := c.Sessions.Amend
	if slices.ContainsFunc(letters, needsHistory) {
		write = c.Sessions.Update
	}
	return write(ctx, key, func(log *thread.Log) error {
		for _, letter := range letters {
			log.Receive(letter)
		}
		return nil
	})
}

func needsHistory(letter thread.Letter) bool {
	_, archives := letter.GetKind().(*storedv1.Letter_Archived)
	return !archives
}
