package share

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
)

// rollCall is how long a new arbiter grants nothing while a live node has not said what it holds.
const rollCall = 3 * time.Second

var errNotArbiter = status.Error(codes.Unavailable, "this orchestrator is not the arbiter")

// An arbiter has every node's tickets. Each node has one, and only one node's is in office.
type arbiter struct {
	mu sync.Mutex
	// since is when it took office, and zero out of office.
	since time.Time
	// absent has the nodes that the roll call waits for.
	absent map[string]bool
	nodes  map[string]*node
	pools  map[string]*pool
	// announced names the pools that the nodes have been told are contended.
	announced map[string]bool
}

// A node keeps what it holds when its link breaks, until it links again or its lease ends.
type node struct {
	tickets map[uint64]*ticket
	link    *link
	joined  time.Time
}

// A link is one connection of a node's.
type link struct {
	node *node
	out  *mailbox[clusterv1.ShareResponse]
	// cut is closed when the arbiter has done with it.
	cut chan struct{}
}

func (n *node) tell(add func(*clusterv1.ShareResponse)) {
	if n.link != nil {
		n.link.out.put(add)
	}
}

// observe takes the nodes that were alive at some moment after asked, and whether this one is to be their arbiter.
func (a *arbiter) observe(live []Node, asked time.Time, inOffice bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !inOffice {
		for _, n := range a.nodes {
			n.unlink()
		}
		a.since, a.nodes, a.pools = time.Time{}, nil, nil
		return
	}
	alive := map[string]bool{}
	for _, n := range live {
		alive[n.ID] = true
	}
	if a.since.IsZero() {
		a.since, a.absent, a.nodes, a.pools, a.announced = time.Now(), maps.Clone(alive), map[string]*node{}, map[string]*pool{}, map[string]bool{}
	}
	maps.DeleteFunc(a.absent, func(id string, _ bool) bool { return !alive[id] || time.Since(a.since) > rollCall })
	for id, n := range a.nodes {
		if !alive[id] && n.joined.Before(asked) {
			n.unlink()
			a.dropAll(n, true)
			delete(a.nodes, id)
		}
	}
	a.settleAll()
}

func (n *node) unlink() {
	if n.link != nil {
		close(n.link.cut)
		n.link = nil
	}
}

// join starts a link with all of a node's tickets, in place of any that the arbiter has.
func (a *arbiter) join(all *clusterv1.ShareRequest) (*link, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.since.IsZero() {
		return nil, errNotArbiter
	}
	if earlier := a.nodes[all.GetNode()]; earlier != nil {
		earlier.unlink()
		a.dropAll(earlier, true)
	}
	n := &node{tickets: map[uint64]*ticket{}, joined: time.Now()}
	n.link = &link{node: n, out: newMailbox[clusterv1.ShareResponse](), cut: make(chan struct{})}
	a.nodes[all.GetNode()] = n
	n.tell(func(news *clusterv1.ShareResponse) { news.Contended = maps.Clone(a.announced) })
	// None is granted until all that are held have been counted.
	var added []*ticket
	for _, given := range all.GetTickets() {
		added = append(added, a.add(n, given))
	}
	delete(a.absent, all.GetNode())
	a.settleAll()
	for _, t := range added {
		a.answer(t)
	}
	return n.link, nil
}

// leave ends a link that has broken.
func (a *arbiter) leave(l *link) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if l.node.link == l {
		l.node.unlink()
		a.dropAll(l.node, false)
		a.settleAll()
	}
}

// hear takes what has changed on a node.
func (a *arbiter) hear(l *link, news *clusterv1.ShareRequest) {
	a.mu.Lock()
	defer a.mu.Unlock()
	n := l.node
	if n.link != l {
		return
	}
	// What is returned may be what a new ticket tries for, or may be among the new ones.
	a.takeBack(n, news.GetReturned())
	for _, given := range news.GetTickets() {
		t := a.add(n, given)
		a.settle(t.GetPool())
		a.answer(t)
	}
	a.takeBack(n, news.GetReturned())
	for _, resized := range news.GetResized() {
		if p := a.pools[resized.GetPool()]; p != nil {
			p.capacity = resized.GetCapacity()
			a.settle(resized.GetPool())
		}
	}
	for _, other := range a.nodes {
		if other != n && len(news.GetServed()) > 0 {
			other.tell(func(out *clusterv1.ShareResponse) { out.Served = tally(out.GetServed(), news.GetServed()...) })
		}
	}
}

func (a *arbiter) takeBack(n *node, ids []uint64) {
	for _, id := range ids {
		if t := n.tickets[id]; t != nil {
			a.drop(t)
			a.settle(t.GetPool())
		}
	}
}

func (a *arbiter) add(n *node, given *clusterv1.Ticket) *ticket {
	t := &ticket{Ticket: given, node: n, held: given.GetMode() == clusterv1.TicketMode_TICKET_MODE_HELD}
	if a.pools[t.GetPool()] == nil {
		a.pools[t.GetPool()] = &pool{parties: map[string]*party{}, gauge: t.GetGauge()}
	}
	a.pools[t.GetPool()].add(t)
	n.tickets[t.GetId()] = t
	return t
}

// answer tells a node of a new ticket that has not been granted.
func (a *arbiter) answer(t *ticket) {
	if t.held {
		return
	}
	if t.GetMode() == clusterv1.TicketMode_TICKET_MODE_TRY {
		if len(a.absent) > 0 {
			return // Nobody knows yet that there is no room.
		}
		a.drop(t)
		a.settle(t.GetPool())
	}
	t.node.tell(func(news *clusterv1.ShareResponse) { news.Deferred = append(news.Deferred, t.GetId()) })
}

func (a *arbiter) drop(t *ticket) {
	a.pools[t.GetPool()].remove(t)
	delete(t.node.tickets, t.GetId())
}

func (a *arbiter) dropAll(n *node, heldToo bool) {
	for _, t := range n.tickets {
		if heldToo || !t.held {
			a.drop(t)
		}
	}
}

func (a *arbiter) settleAll() {
	for _, name := range slices.Collect(maps.Keys(a.pools)) {
		a.settle(name)
	}
}

// settle grants all that a pool has room for.
func (a *arbiter) settle(name string) {
	p := a.pools[name]
	gauge := p
	if p.gauge != "" {
		gauge = a.pools[p.gauge]
		a.announce(name, p.tickets > 0)
	}
	for len(a.absent) == 0 {
		t := p.grant(gauge)
		if t == nil {
			break
		}
		t.node.tell(func(news *clusterv1.ShareResponse) { news.Granted = append(news.Granted, t.GetId()) })
	}
	if p.tickets == 0 {
		delete(a.pools, name)
	}
}

func (a *arbiter) announce(name string, contended bool) {
	if a.announced[name] == contended {
		return
	}
	if a.announced[name] = contended; !contended {
		delete(a.announced, name)
	}
	for _, n := range a.nodes {
		n.tell(func(news *clusterv1.ShareResponse) {
			if news.Contended == nil {
				news.Contended = map[string]bool{}
			}
			news.Contended[name] = contended
		})
	}
}

// Serve is the arbiter's side of another node's link, until that breaks or ctx ends.
func (c *Client) Serve(ctx context.Context, stream clusterv1.ShareService_ShareServer) error {
	all, err := stream.Recv()
	if err != nil {
		return err
	}
	l, err := c.arbiter.join(all)
	if err != nil {
		c.lookAgain() // The caller may know better.
		return err
	}
	defer c.arbiter.leave(l)
	go func() { // Only the return of this method ends a wait to receive.
		defer c.arbiter.leave(l)
		for news, err := stream.Recv(); err == nil; news, err = stream.Recv() {
			c.arbiter.hear(l, news)
		}
	}()
	for {
		select {
		case <-l.out.ready:
			if err := stream.Send(l.out.take()); err != nil {
				return err
			}
		case <-l.cut:
			return errNotArbiter
		case <-ctx.Done():
			return errNotArbiter
		}
	}
}
