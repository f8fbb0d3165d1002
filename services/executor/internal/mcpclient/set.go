// Package mcpclient connects a sandbox to its MCP servers: programs that run in it, and HTTP endpoints
// that the executor reaches on its behalf. All that a server sends is untrusted, and bounded.
package mcpclient

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/spindle/spindle/internal/vault"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/egress"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

var (
	errClosed   = errors.New("its sandbox was closed")
	errReplaced = errors.New("it was started anew")
)

// A Place is what a server needs of the request that starts it.
type Place struct {
	// Spawn starts a program in the sandbox, in a folder that may be relative.
	Spawn func(wire.Command) (*sandbox.Child, error)
	// Client has the secrets, and Vault is its tenant.
	Client      egress.Client
	Vault       *vault.Tenant
	Tokens      *Tokens
	DeniedHosts []string
}

// A Set is the servers of one sandbox. Its zero value is empty, and it is safe for concurrent use.
type Set struct {
	mu     sync.Mutex
	byName map[string]*connection
	// asking has the calls that wait for the answer to an elicitation, by their first ids.
	asking  map[string]*exchange
	closed  bool
	running sync.WaitGroup
}

// connect returns the server's connection if it is `usable`, and otherwise starts another.
func (s *Set) connect(target *executorv1.McpTarget, place Place, usable func(*connection) bool) *connection {
	s.mu.Lock()
	earlier := s.byName[target.GetName()]
	if earlier != nil && earlier.isFor(target) && usable(earlier) {
		s.mu.Unlock()
		return earlier
	}
	c := newConnection(target)
	if s.closed {
		s.mu.Unlock()
		c.fail(errClosed)
		return c
	}
	if s.byName == nil {
		s.byName, s.asking = map[string]*connection{}, map[string]*exchange{}
	}
	s.byName[target.GetName()] = c
	s.running.Add(1)
	s.mu.Unlock()

	if earlier != nil {
		earlier.end(errReplaced)
		<-earlier.gone // Two copies of a server may not get on.
	}
	err := c.open(place)
	go func() {
		defer s.running.Done()
		if err != nil {
			c.fail(err)
		} else {
			c.run()
		}
	}()
	return c
}

// List answers with a server's state, and with its catalog if that is news.
func (s *Set) List(ctx context.Context, request *executorv1.ListMcpToolsRequest, place Place) *executorv1.ListMcpToolsResponse {
	target := request.GetServer()
	if err := checkCredentials(ctx, target.GetDefinition(), place); err != nil {
		return failure(err)
	}
	var c *connection
	if request.GetStart() {
		// A start that failed while nobody waited is reported before it is tried again.
		c = s.connect(target, place, func(c *connection) bool { return !request.GetAnew() && (c.alive() || c.failedUnseen()) })
	} else if c = s.ready(target); c == nil {
		return &executorv1.ListMcpToolsResponse{State: spindlev1.McpServerState_MCP_SERVER_STATE_READY}
	}
	if !c.awaitStart(ctx, request.GetWait().AsDuration()) {
		return &executorv1.ListMcpToolsResponse{State: spindlev1.McpServerState_MCP_SERVER_STATE_STARTING}
	}
	if c.seen.Store(true); c.session == nil {
		return failure(context.Cause(c.life))
	}
	response := &executorv1.ListMcpToolsResponse{State: spindlev1.McpServerState_MCP_SERVER_STATE_READY}
	if current := c.currentCatalog(ctx); current.sha256 != request.GetKnownSha256() {
		response.Catalog = current.encoded
	}
	return response
}

func failure(err error) *executorv1.ListMcpToolsResponse {
	state := spindlev1.McpServerState_MCP_SERVER_STATE_FAILED
	if _, missing := errors.AsType[missingSecretError](err); missing {
		state = spindlev1.McpServerState_MCP_SERVER_STATE_NEEDS_CREDENTIALS
	}
	return &executorv1.ListMcpToolsResponse{State: state, Error: describe(err)}
}

// ready returns the server's connection if it has started and still lives, or nil.
func (s *Set) ready(target *executorv1.McpTarget) *connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.byName[target.GetName()]; c != nil && c.isFor(target) && c.hasStarted() && c.alive() {
		return c
	}
	return nil
}

// Call makes a request of a server, which it starts if need be. Ending ctx withdraws the request.
func (s *Set) Call(ctx context.Context, id string, target *executorv1.McpTarget, request *executorv1.McpRequest, place Place) *executorv1.CallMcpResponse {
	if resumption := request.GetResumption(); resumption != nil {
		x := s.takeAsking(resumption.GetCallId())
		if x == nil {
			return lost(errors.New("it was stopped while it waited for the answer"))
		}
		x.answer(resumption)
		return s.await(ctx, resumption.GetCallId(), x)
	}
	for mayRetry := true; ; mayRetry = false {
		c := s.connect(target, place, (*connection).alive)
		wasOpen := c.hasStarted()
		if !c.awaitStart(ctx, time.Hour) {
			return unreachable(context.Cause(ctx))
		}
		if c.seen.Store(true); c.session == nil {
			return unreachable(context.Cause(c.life))
		}
		response := s.await(ctx, id, c.begin(request))
		if response.GetUnreachable() == "" || !wasOpen || !mayRetry {
			return response
		}
		c.end(errReplaced) // As when an HTTP server has forgotten the session, or the token.
	}
}

func (s *Set) await(ctx context.Context, id string, x *exchange) *executorv1.CallMcpResponse {
	response := x.await(ctx)
	if response.GetElicitation() != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.asking[id] = x
	}
	return response
}

func (s *Set) takeAsking(id string) *exchange {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer delete(s.asking, id)
	return s.asking[id]
}

// Abandon withdraws the call that began with an id, if it waits for an answer.
func (s *Set) Abandon(id string) {
	if x := s.takeAsking(id); x != nil {
		x.finish()
	}
}

// Asking reports whether any server waits for a person.
func (s *Set) Asking() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.asking) > 0
}

// Programs returns the servers that run in the sandbox.
func (s *Set) Programs() (children []*sandbox.Child) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.byName {
		if child := c.program.Load(); child != nil {
			children = append(children, child)
		}
	}
	return children
}

// Close returns once all the servers are gone. No other starts afterwards.
func (s *Set) Close() {
	s.mu.Lock()
	s.closed = true
	for _, c := range s.byName {
		c.end(errClosed)
	}
	s.mu.Unlock()
	s.running.Wait()
}
