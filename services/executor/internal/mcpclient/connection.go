package mcpclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/spindle/spindle/internal/text"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

const maxErrorBytes = 4 << 10

var errHungUp = errors.New("it closed the connection")

// A link carries a connection's messages.
type link interface {
	transport() (mcp.Transport, *mcp.ClientSessionOptions)
	// tracksDelivery reports whether the link marks a request as delivered. If not, every one counts as that.
	tracksDelivery() bool
	// mask overwrites the values of secrets in what the server has said.
	mask(data []byte)
	// sever makes all that waits on the link fail, soon. It may be repeated.
	sever()
	// close follows sever. It returns why the link ended, with what it knows besides.
	close(why error) error
}

// A connection is one run of a server, or one session with it.
type connection struct {
	target *executorv1.McpTarget
	link   link
	meter  meter
	// program is set for a server that runs in the sandbox.
	program atomic.Pointer[sandbox.Child]

	// stopping ends when the connection is told to, and life once it knows why it has ended.
	stopping, life context.Context
	end, die       context.CancelCauseFunc
	// started is closed once session is set, or life has ended. gone is closed last of all.
	started, gone chan struct{}
	session       *mcp.ClientSession
	// seen is whether a request has learnt how the start went.
	seen atomic.Bool

	// listing is held while the tools are listed again.
	listing  sync.Mutex
	catalog  catalog
	outdated atomic.Bool

	mu sync.Mutex
	// exchanges are under way, oldest first.
	exchanges []*exchange
}

func newConnection(target *executorv1.McpTarget) *connection {
	c := &connection{target: target, started: make(chan struct{}), gone: make(chan struct{})}
	c.stopping, c.end = context.WithCancelCause(context.Background())
	c.life, c.die = context.WithCancelCause(context.Background())
	c.meter.exceeded = c.end
	c.meter.renew()
	return c
}

func (c *connection) isFor(target *executorv1.McpTarget) bool {
	return c.target.GetDefinitionSha256() == target.GetDefinitionSha256()
}

func (c *connection) alive() bool { return c.stopping.Err() == nil }

func (c *connection) hasStarted() bool {
	select {
	case <-c.started:
		return true
	default:
		return false
	}
}

func (c *connection) failedUnseen() bool {
	return !c.seen.Load() && (!c.hasStarted() || c.session == nil)
}

// awaitStart reports whether the start is over, one way or the other.
func (c *connection) awaitStart(ctx context.Context, patience time.Duration) bool {
	if !c.hasStarted() {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		select {
		case <-c.started:
		case <-ctx.Done():
		}
	}
	return c.hasStarted()
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

// open makes the link, without waiting for the server.
func (c *connection) open(place Place) (err error) {
	if c.target.GetDefinition().GetUrl() != "" {
		c.link, err = newWebLink(c, place)
	} else {
		c.link, err = startProgram(c, place)
	}
	return err
}

// fail ends a connection that has no link.
func (c *connection) fail(why error) {
	c.end(why)
	c.die(why)
	close(c.started)
	close(c.gone)
}

// run returns when nothing of the connection is left.
func (c *connection) run() {
	defer close(c.gone)
	context.AfterFunc(c.stopping, c.link.sever)
	session, err := c.start()
	if err == nil {
		c.session = session
		close(c.started)
		stop := context.AfterFunc(c.stopping, func() { session.Close() })
		err = cmp.Or(session.Wait(), errHungUp)
		stop()
	}
	c.end(err)
	if session != nil {
		session.Close()
	}
	c.link.sever()
	c.die(c.masked(c.link.close(context.Cause(c.stopping))))
	if c.session == nil {
		close(c.started)
	}
}

// start may return a session with an error.
func (c *connection) start() (*mcp.ClientSession, error) {
	timeout := seconds(c.target.GetDefinition().GetStartupTimeoutSec())
	defer time.AfterFunc(timeout, func() {
		c.end(fmt.Errorf("it did not start and list its tools within %v (startup_timeout_sec)", timeout))
	}).Stop()
	client := mcp.NewClient(&mcp.Implementation{Name: "spindle", Title: "Spindle", Version: "1"}, &mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{
			Elicitation: &mcp.ElicitationCapabilities{Form: &mcp.FormElicitationCapabilities{}, URL: &mcp.URLElicitationCapabilities{}},
		},
		ElicitationHandler:     c.elicit,
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { c.outdated.Store(true) },
	})
	transport, options := c.link.transport()
	session, err := client.Connect(c.stopping, transport, options)
	if err == nil {
		c.catalog, err = c.list(c.stopping, session)
	}
	return session, err
}

// masked returns an error whose text has no secret's value. It cuts the text only afterwards, so as to leave no half of one.
func (c *connection) masked(err error) error {
	if _, own := errors.AsType[missingSecretError](err); own {
		return err
	}
	return errors.New(c.maskedText(err.Error(), maxErrorBytes))
}

func (c *connection) maskedText(said string, limit int) string {
	data := []byte(said)
	c.link.mask(data)
	return text.Head(text.FromBytes(data), limit)
}

func describe(err error) string { return text.Head(text.FromBytes([]byte(err.Error())), maxErrorBytes) }
