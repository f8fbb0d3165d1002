// Package share divides what is scarce among tenants, over all orchestrators.
//
// The node that has held its lease the longest is the arbiter. The others send it their tickets over one
// stream each, and send them all again to its successor, so nothing is stored, and a ticket that waits costs
// only its memory. Nothing that must be safe depends on it: a node that is cut off from all the others
// keeps what it holds, and a pool may be over its capacity until that node's work ends.
package share

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/chore"
)

// arbiterPatience is how long a ticket goes without an answer before the arbiter counts as away.
const arbiterPatience = time.Second

// ErrFull reports that a pool has no room now.
var ErrFull = errors.New("the pool is full")

// A Node is an orchestrator that is alive.
type Node struct {
	ID, Address string
	// Self marks the one that asks.
	Self bool
}

// Config says how to find the arbiter.
type Config struct {
	// LiveNodes lists them, with the one that has held its lease the longest first.
	LiveNodes func(context.Context) ([]Node, error)
	Dial      func(address string) (*grpc.ClientConn, error)
}

// A Client is one node's part in the sharing. It is safe for concurrent use, and grants only while it runs.
type Client struct {
	config  Config
	arbiter arbiter
	rates   rates
	// doubt has the nodes listed again soon.
	doubt chan struct{}

	mu     sync.Mutex
	lastID uint64
	claims map[uint64]*claim
	// out is nil while there is no link.
	out       *mailbox[clusterv1.ShareRequest]
	contended map[string]bool
}

// A claim is a ticket, as its own node has it.
type claim struct {
	ticket *clusterv1.Ticket
	resize func() int32
	// Each of these has room for one signal.
	deferred, granted chan struct{}
	held              bool
}

// New returns a client with no tickets.
func New(config Config) *Client {
	return &Client{config: config, doubt: make(chan struct{}, 1), claims: map[uint64]*claim{}, contended: map[string]bool{}}
}

// A Party is on whose behalf something is wanted.
type Party struct {
	Tenant uuid.UUID
	// Weight is 1 if it is zero.
	Weight   int32
	Priority spindlev1.Priority
}

// A Need is some of a pool.
type Need struct {
	Party
	Pool     string
	Capacity int32
	// Resize, if set, is asked for the capacity while the need waits, so that a change reaches a queue. Zero is no limit. It must not block.
	Resize func() int32
	// Units is 1 if it is zero.
	Units int32
	// Since orders a tenant's needs of one priority. The default is now.
	Since time.Time
	// Gauge makes the pool a line for what is held in another. Shares are then of that, and the line is Contended while anyone is in it.
	Gauge string
}

// Acquire waits for a need to be met, and calls waiting once if that is not at once. release may be repeated.
func (c *Client) Acquire(ctx context.Context, need Need, waiting func()) (release func(), _ error) {
	own, release := c.submit(need, clusterv1.TicketMode_TICKET_MODE_UNSPECIFIED)
	waiting = sync.OnceFunc(waiting)
	for away := time.After(arbiterPatience); ; waiting() {
		select {
		case <-own.granted:
			return release, nil
		case <-ctx.Done():
			release()
			return nil, context.Cause(ctx)
		case <-own.deferred:
		case <-away:
		}
	}
}

// Try meets a need now, or fails with ErrFull. While the arbiter is away, it assumes that there is room.
func (c *Client) Try(ctx context.Context, need Need) (release func(), err error) {
	own, release := c.submit(need, clusterv1.TicketMode_TICKET_MODE_TRY)
	select {
	case <-own.granted:
		return release, nil
	case <-time.After(arbiterPatience):
		release()
		return c.Hold(need), nil
	case <-own.deferred:
		err = ErrFull
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	release()
	return nil, err
}

// Hold counts a need as met, whether or not there is room. It does not wait.
func (c *Client) Hold(need Need) (release func()) {
	_, release = c.submit(need, clusterv1.TicketMode_TICKET_MODE_HELD)
	return release
}

// Contended reports whether any node was lately in a line.
func (c *Client) Contended(line string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.contended[line]
}

func (c *Client) submit(need Need, mode clusterv1.TicketMode) (own *claim, release func()) {
	if need.Since.IsZero() {
		need.Since = time.Now()
	}
	t := &clusterv1.Ticket{
		Pool: need.Pool, Capacity: need.Capacity, Units: max(need.Units, 1), Gauge: need.Gauge, Mode: mode, SinceUnixMicros: need.Since.UnixMicro(),
		Tenant: need.Tenant.String(), Weight: need.Weight, Batch: need.Priority == spindlev1.Priority_PRIORITY_BATCH,
	}
	own = &claim{ticket: t, resize: need.Resize, deferred: make(chan struct{}, 1), granted: make(chan struct{}, 1)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	t.Id, c.claims[c.lastID] = c.lastID, own
	c.out.put(func(news *clusterv1.ShareRequest) { news.Tickets = append(news.Tickets, t) })
	return own, sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.claims, t.GetId())
		c.out.put(func(news *clusterv1.ShareRequest) { news.Returned = append(news.Returned, t.GetId()) })
	})
}

// resize tells the arbiter of the capacities that have changed since this node's tickets began to wait.
func (c *Client) resize() {
	c.mu.Lock()
	defer c.mu.Unlock()
	current, changed := map[string]int32{}, map[string]int32{}
	for _, own := range c.claims {
		pool := own.ticket.GetPool()
		if own.held || own.resize == nil {
			continue
		} else if current[pool] == 0 {
			current[pool] = cmp.Or(own.resize(), math.MaxInt32)
		}
		if own.ticket.GetCapacity() != current[pool] {
			own.ticket = proto.CloneOf(own.ticket) // The arbiter may have this very message.
			own.ticket.Capacity, changed[pool] = current[pool], current[pool]
		}
	}
	for pool, capacity := range changed {
		c.out.put(func(news *clusterv1.ShareRequest) {
			news.Resized = append(news.Resized, &clusterv1.Resized{Pool: pool, Capacity: capacity})
		})
	}
}

// startLink returns all that a new arbiter must know, and the mailbox that gets what changes afterwards.
func (c *Client) startLink(self string) (*clusterv1.ShareRequest, *mailbox[clusterv1.ShareRequest]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := &clusterv1.ShareRequest{Node: self}
	for _, id := range slices.Sorted(maps.Keys(c.claims)) { // So that the newest capacity holds.
		own := c.claims[id]
		t := proto.CloneOf(own.ticket)
		if own.held {
			t.Mode = clusterv1.TicketMode_TICKET_MODE_HELD
		}
		all.Tickets = append(all.Tickets, t)
	}
	c.out = newMailbox[clusterv1.ShareRequest]()
	return all, c.out
}

func (c *Client) endLink() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out = nil
	clear(c.contended)
}

// hear takes the arbiter's answers.
func (c *Client) hear(news *clusterv1.ShareResponse) {
	c.rates.debit(news.GetServed())
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range news.GetGranted() {
		if own := c.claims[id]; own != nil {
			own.held = true
			chore.Signal(own.granted)
		}
	}
	for _, id := range news.GetDeferred() {
		if own := c.claims[id]; own != nil && !own.held {
			chore.Signal(own.deferred)
		}
	}
	maps.Copy(c.contended, news.GetContended())
	maps.DeleteFunc(c.contended, func(_ string, contended bool) bool { return !contended })
}
