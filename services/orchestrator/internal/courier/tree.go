package courier

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/session"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/tree"
)

const (
	retryPause = 100 * time.Millisecond
	// fellingTimeout bounds the deletion of a thread's descendants. A request that is repeated goes on where the last stopped.
	fellingTimeout = 2 * time.Minute
)

// Spawn creates a sub-agent with its first turn, unless its call has done so before, and returns it without its status.
// It goes on through an outage until ctx ends.
func (c *Courier) Spawn(ctx context.Context, spawn tree.Spawn) (*spindlev1.SubAgentState, error) {
	place := spawn.Thread.GetSubAgent()
	parent := spawn.Key.Relative(place.GetParentThreadId())
	for {
		failure := c.create(ctx, parent, spawn)
		if failure == nil {
			return &spindlev1.SubAgentState{ThreadId: spawn.Key.ID.String(), SubAgent: place}, nil
		}
		// An earlier owner of the parent, or an attempt whose answer was lost, may have been first.
		if earlier, err := c.Store.SpawnOf(ctx, parent, place.GetCallId()); earlier != nil || err != nil {
			return earlier, err
		}
		if !store.IsTransient(failure) && !errors.Is(failure, fault.ErrShuttingDown) {
			return nil, failure
		}
		if err := chore.Sleep(ctx, retryPause); err != nil {
			return nil, err
		}
	}
}

func (c *Courier) create(ctx context.Context, parent thread.Key, spawn tree.Spawn) (err error) {
	blobs := c.Store.Blobs(parent) // The child gets all of them as it is created.
	if spawn.Chosen != nil {
		if err := c.Settings.Check(ctx, settings.RequestFor(parent.Tenant, blobs, spawn.Thread), spawn.Chosen); err != nil {
			return err
		}
	}
	if spawn.Inheritance != nil {
		encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(spawn.Inheritance)
		if err != nil {
			return err
		}
		if spawn.Thread.SubAgent.InheritanceSha256, err = blobs.Put(ctx, encoded); err != nil {
			return err
		}
	}
	draft := session.Draft{Key: spawn.Key, MostAtWork: spawn.MostAtWork}
	if draft.Environments, err = c.Store.ThreadEnvironments(ctx, parent); err != nil {
		return err
	}
	return c.Sessions.Create(ctx, draft, func(log *thread.Log) error {
		log.Create(proto.CloneOf(spawn.Thread))
		log.Inherit(spawn.Inheritance)
		_, err := log.Submit(thread.Submission{Input: spawn.Task})
		return err
	})
}

// SendTask is Send for a letter that sets a sub-agent to work, which it refuses if too many others are.
func (c *Courier) SendTask(ctx context.Context, root thread.Key, letter thread.Letter, mostAtWork int) error {
	if err := c.Store.PostTask(ctx, root, letter, mostAtWork); err != nil {
		return err
	}
	c.hasten(ctx, letter.To)
	return nil
}

// Delete removes a thread and its files, after all its descendants.
func (c *Courier) Delete(ctx context.Context, key thread.Key, receipt *thread.Receipt) error {
	for {
		if err := c.remove(ctx, key, receipt); !errors.Is(err, store.ErrHasChildren) {
			return err
		}
		// This stops the whole tree, and keeps it from growing.
		if err := c.Sessions.Amend(ctx, key, func(log *thread.Log) error { log.Retire(); return nil }); err != nil {
			return err
		}
		if err := c.fell(ctx, key); err != nil {
			return err
		}
	}
}

func (c *Courier) remove(ctx context.Context, key thread.Key, receipt *thread.Receipt) error {
	leftovers, err := c.Sessions.Delete(ctx, key, receipt)
	if err == nil {
		c.Workspaces.Remove(ctx, leftovers)
	}
	return err
}

// fell deletes a thread's descendants from the leaves up, each on the node that has it.
func (c *Courier) fell(ctx context.Context, key thread.Key) error {
	ctx, cancel := context.WithTimeoutCause(ctx, fellingTimeout, fault.New(fault.KindUnavailable, "some of the thread's sub-agents are left: try again"))
	defer cancel()
	for {
		leaves, err := c.Store.Leaves(ctx, key)
		if len(leaves) == 0 {
			return err
		}
		var sending errgroup.Group
		sending.SetLimit(maxDeliveries)
		for _, leaf := range leaves {
			letter := thread.Letter{ID: thread.LetterID("delete"), To: leaf, Letter: &storedv1.Letter{Kind: &storedv1.Letter_Delete{Delete: true}}}
			sending.Go(func() error { return c.Send(ctx, letter) })
		}
		if err := errors.Join(sending.Wait(), chore.Sleep(ctx, retryPause)); err != nil {
			return err
		}
	}
}
