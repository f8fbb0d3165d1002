package share

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/chore"
)

const (
	listEvery   = time.Second
	listTimeout = 2 * time.Second
	// relinkPause separates the attempts to reach an arbiter.
	relinkPause = 50 * time.Millisecond
)

// Run keeps this node linked to the arbiter, and is the arbiter when it should be, until ctx ends.
// While the nodes cannot be listed, all stays as it is.
func (c *Client) Run(ctx context.Context) {
	var (
		linked Node
		link   sync.WaitGroup
	)
	unlink := func() {}
	for ctx.Err() == nil {
		if arbiter, self, known := c.elect(ctx); known && arbiter != linked {
			unlink()
			link.Wait()
			linking, cancel := context.WithCancel(ctx)
			linked, unlink = arbiter, cancel
			link.Go(func() { c.stayLinked(linking, arbiter, self) })
		}
		c.resize()
		select {
		case <-time.After(listEvery):
		case <-c.doubt:
			_ = chore.Sleep(ctx, relinkPause)
		case <-ctx.Done():
		}
	}
	unlink()
	link.Wait()
}

func (c *Client) lookAgain() { chore.Signal(c.doubt) }

func (c *Client) elect(ctx context.Context) (arbiter Node, self string, known bool) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	asked := time.Now()
	live, err := c.config.LiveNodes(ctx)
	i := slices.IndexFunc(live, func(n Node) bool { return n.Self })
	if err != nil || i < 0 {
		return Node{}, "", false
	}
	c.arbiter.observe(live, asked, i == 0)
	return live[0], live[i].ID, true
}

func (c *Client) stayLinked(ctx context.Context, arbiter Node, self string) {
	for ctx.Err() == nil {
		all, out := c.startLink(self)
		if arbiter.Self {
			c.linkHere(ctx, all, out)
		} else {
			_ = c.linkTo(ctx, arbiter.Address, all, out) // Whatever broke it, the cure is to link again.
		}
		c.endLink()
		c.lookAgain()
		_ = chore.Sleep(ctx, relinkPause)
	}
}

func (c *Client) linkHere(ctx context.Context, all *clusterv1.ShareRequest, out *mailbox[clusterv1.ShareRequest]) {
	l, err := c.arbiter.join(all)
	if err != nil {
		return
	}
	defer c.arbiter.leave(l)
	for {
		select {
		case <-out.ready:
			c.arbiter.hear(l, out.take())
		case <-l.out.ready:
			c.hear(l.out.take())
		case <-l.cut:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (c *Client) linkTo(ctx context.Context, address string, all *clusterv1.ShareRequest, out *mailbox[clusterv1.ShareRequest]) error {
	conn, err := c.config.Dial(address)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sides, ctx := errgroup.WithContext(ctx)
	stream, err := clusterv1.NewShareServiceClient(conn).Share(ctx)
	if err != nil {
		return err
	}
	sides.Go(func() error {
		for {
			news, err := stream.Recv()
			if err != nil {
				return err
			}
			c.hear(news)
		}
	})
	sides.Go(func() error {
		for news := all; ; news = out.take() {
			if err := stream.Send(news); err != nil {
				return err
			}
			select {
			case <-out.ready:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
	return sides.Wait()
}
