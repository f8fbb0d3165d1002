// Package egress is the HTTP proxy that is a sandbox's only way to the network.
//
// A destination must pass twice: the sandbox's allow-list, by name and before any lookup,
// and then the route's guard, by the addresses that the name has.
//
// A sandbox has placeholders for its secrets. For their hosts alone the proxy ends TLS, puts
// the values in the requests' headers, and masks them in the responses. All else is a tunnel.
package egress

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/spindle/spindle/internal/outbound"
)

// Port is where a sandbox finds its proxy. It lies above the ports that the kernel hands out and that servers tend to pick.
const Port = 61080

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
	exit        *Exit
	client      Client
	allow, deny outbound.Hosts
	opensAny    bool
	// complained means that the log has been told of secrets that cannot be had.
	complained atomic.Bool
}

// Serve serves the listener until ctx ends, and then returns nil. Whatever ends it, it first
// closes the listener and every connection, and waits for their handlers.
//
// Before it sends the refusal of a host that the allow-list lacks, it tells onBlocked, from any
// goroutine, of a pattern that would allow it.
func (p *Proxy) Serve(ctx context.Context, listener net.Listener, onBlocked func(host string)) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	gate := &gate{Listener: listener, slots: make(chan struct{}, maxConnections), done: running.Done()}
	h := &handler{Proxy: p, running: running, onBlocked: onBlocked, pools: map[*outbound.Route]pool{}}
	server := newServer(running, h.serve, gate.leave)
	context.AfterFunc(running, func() { server.Close() })
	err := server.Serve(gate)
	stop()
	gate.wait()
	for _, pool := range h.pools {
		pool.CloseIdleConnections()
	}
	if ctx.Err() == nil {
		return fmt.Errorf("serve the egress proxy: %w", err)
	}
	return nil
}

// newServer returns a server that calls left once for each connection, when it is done with it.
func newServer(running context.Context, serve func(*clientWriter, *http.Request), left func()) *http.Server {
	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			client := &clientWriter{ResponseWriter: w}
			defer func() {
				if client.hijacked { // The server reports the end of every other connection.
					left()
				}
			}()
			serve(client, r)
		}),
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       keepAliveTimeout,
		ErrorLog:          quiet,
		BaseContext:       func(net.Listener) context.Context { return running },
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				left()
			}
		},
	}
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
