// Package egress is the HTTP proxy that is a sandbox's only way to the network.
//
// A destination must pass twice: the sandbox's allow-list, by name and before any lookup,
// and then the route's guard, by the addresses that the name has.
package egress

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/spindle/spindle/internal/outbound"
)

const (
	// maxConnections is how many connections one proxy serves at once. More wait to be accepted.
	maxConnections = 512
	// maxHeaderBytes bounds the header of a request, and that of a response.
	maxHeaderBytes = 128 << 10
	// headerTimeout is the time that a client has to send a request's header.
	headerTimeout = 30 * time.Second
	// keepAliveTimeout closes a connection that has no request.
	keepAliveTimeout = 90 * time.Second
	// stallTimeout ends an exchange or a tunnel in which no byte has moved either way.
	stallTimeout = 15 * time.Minute
)

// quiet keeps a sandbox's broken requests out of the operator's log.
var quiet = log.New(io.Discard, "", 0)

// A Proxy serves one sandbox: CONNECT, and requests for absolute http URLs.
// While nothing is connected it holds one goroutine.
type Proxy struct {
	// Route is required, and guarded.
	Route *outbound.Route
	Allow outbound.Hosts
	// OnBlocked, if set, is told the host of each request that Allow refuses, as a pattern that
	// would allow it, before the refusal is sent. It is called from many goroutines.
	OnBlocked func(host string)
}

// Serve serves the listener until ctx ends, and then returns nil. Whatever ends it, it first
// closes the listener and every connection, and waits for their handlers.
func (p *Proxy) Serve(ctx context.Context, listener net.Listener) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	gate := &gate{Listener: listener, slots: make(chan struct{}, maxConnections), done: running.Done()}
	h := newHandler(running, p, gate)
	server := &http.Server{
		Handler:           h,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       keepAliveTimeout,
		ErrorLog:          quiet,
		BaseContext:       func(net.Listener) context.Context { return running },
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				gate.leave()
			}
		},
	}
	context.AfterFunc(running, func() { server.Close() })
	err := server.Serve(gate)
	stop()
	gate.wait()
	h.transport.CloseIdleConnections()
	if ctx.Err() == nil {
		return fmt.Errorf("serve the egress proxy: %w", err)
	}
	return nil
}

// A gate counts the connections that it accepts. It does not wrap them, since only bare
// sockets can be spliced.
type gate struct {
	net.Listener
	slots chan struct{}
	done  <-chan struct{}
}

func (g *gate) Accept() (net.Conn, error) {
	select {
	case g.slots <- struct{}{}:
	case <-g.done:
		return nil, net.ErrClosed
	}
	conn, err := g.Listener.Accept()
	if err != nil {
		g.leave()
	}
	return conn, err
}

func (g *gate) leave() { <-g.slots }

// wait returns when every connection has left.
func (g *gate) wait() {
	for range cap(g.slots) {
		g.slots <- struct{}{}
	}
}
